// RUN: tilewright opt -p carry-bases %s | filecheck %s

!pointers = tensor<8x!tt.ptr<i32>>

// CHECK-LABEL: @ping_pong
// CHECK: scf.for {{.*}} -> (!tt.ptr<i32>, i64, !tt.ptr<i32>, i64)
func.func @ping_pong(%a: !tt.ptr<i32>, %b: !tt.ptr<i32>, %live: tensor<8xi1>, %n: i32) {
  %lanes = tt.make_range {start = 0} : () -> tensor<8xi32>
  %as = tt.splat %a : (!tt.ptr<i32>) -> !pointers
  %bs = tt.splat %b : (!tt.ptr<i32>) -> !pointers
  %first = tt.addptr %as, %lanes : (!pointers, tensor<8xi32>) -> !pointers
  %last:2 = scf.for %i = %n to %n step %n iter_args(%p = %first, %q = %bs) -> (!pointers, !pointers) : i32 {
    tt.store %p, %lanes, %live : (!pointers, tensor<8xi32>, tensor<8xi1>) -> ()
    scf.yield %q, %p : !pointers, !pointers
  }
  func.return
}

// CHECK-LABEL: @each_lane_its_own_step
// CHECK: scf.for {{.*}} -> (!tt.ptr<i32>, tensor<8xi64>)
func.func @each_lane_its_own_step(%a: !tt.ptr<i32>, %steps: tensor<8xi32>, %live: tensor<8xi1>, %n: i32) {
  %first = tt.splat %a : (!tt.ptr<i32>) -> !pointers
  %last = scf.for %i = %n to %n step %n iter_args(%p = %first) -> (!pointers) : i32 {
    tt.store %p, %steps, %live : (!pointers, tensor<8xi32>, tensor<8xi1>) -> ()
    %next = tt.addptr %p, %steps : (!pointers, tensor<8xi32>) -> !pointers
    scf.yield %next : !pointers
  }
  func.return
}
