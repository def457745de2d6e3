// RUN: tilewright opt -p expand-sorts,simplify %s | filecheck %s

// CHECK-LABEL: @sort
// CHECK: arith.bitcast %x : tensor<13xf32> to tensor<13xi32>
// CHECK: scf.for
// CHECK: scf.for
// CHECK: tt.take
// CHECK: arith.minsi
// CHECK: arith.maxsi
// CHECK: arith.bitcast {{.*}} to tensor<13xf32>
func.func @sort(%x: tensor<13xf32>, %out: tensor<13x!tt.ptr<f32>>, %live: tensor<13xi1>) {
  %sorted = tt.sort %x {axis = 0} : (tensor<13xf32>) -> tensor<13xf32>
  tt.store %out, %sorted, %live : (tensor<13x!tt.ptr<f32>>, tensor<13xf32>, tensor<13xi1>) -> ()
  func.return
}

// CHECK-LABEL: @few_bins
// CHECK: arith.cmpi eq, %x
// CHECK: tt.reduce
// CHECK-NOT: scalar_loop
func.func @few_bins(%x: tensor<100xi32>, %out: tensor<4x!tt.ptr<i32>>, %live: tensor<4xi1>) {
  %counts = tt.histogram %x : (tensor<100xi32>) -> tensor<4xi32>
  tt.store %out, %counts, %live : (tensor<4x!tt.ptr<i32>>, tensor<4xi32>, tensor<4xi1>) -> ()
  func.return
}
