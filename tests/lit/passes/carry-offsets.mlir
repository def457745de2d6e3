// RUN: tilewright opt -p carry-offsets,simplify %s | filecheck %s

!pointers = tensor<8x!tt.ptr<f32>>

// Every lane moves by the same amount, so the loop carries that amount.
// CHECK-LABEL: @uniform_step
// CHECK: scf.for {{.*}} -> (i64)
// CHECK: tt.addptr %first,
func.func @uniform_step(%first: !pointers, %n: i32, %value: tensor<8xf32>, %live: tensor<8xi1>) {
  %one = arith.constant 1 : i32
  %step = tt.splat %n : (i32) -> tensor<8xi32>
  %last = scf.for %i = %one to %n step %one iter_args(%at = %first) -> (!pointers) : i32 {
    tt.store %at, %value, %live : (!pointers, tensor<8xf32>, tensor<8xi1>) -> ()
    %next = tt.addptr %at, %step : (!pointers, tensor<8xi32>) -> !pointers
    scf.yield %next : !pointers
  }
  func.return
}

// CHECK-LABEL: @step_for_each_lane
// CHECK: scf.for {{.*}} -> (tensor<8x!tt.ptr<f32>>)
func.func @step_for_each_lane(%first: !pointers, %n: i32, %value: tensor<8xf32>, %live: tensor<8xi1>) {
  %one = arith.constant 1 : i32
  %step = tt.make_range {start = 0} : () -> tensor<8xi32>
  %last = scf.for %i = %one to %n step %one iter_args(%at = %first) -> (!pointers) : i32 {
    tt.store %at, %value, %live : (!pointers, tensor<8xf32>, tensor<8xi1>) -> ()
    %next = tt.addptr %at, %step : (!pointers, tensor<8xi32>) -> !pointers
    scf.yield %next : !pointers
  }
  func.return
}
