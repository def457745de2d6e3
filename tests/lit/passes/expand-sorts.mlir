// RUN: tilewright opt -p expand-sorts,simplify %s | filecheck %s

// CHECK-LABEL: @sort
// CHECK: arith.bitcast %x : tensor<3000xf32> to tensor<3000xi32>
// CHECK: scf.for
// CHECK: scf.for
// CHECK: tt.take
// CHECK: arith.minsi
// CHECK-NEXT: arith.maxsi
// CHECK: arith.bitcast {{.*}} to tensor<3000xf32>
func.func @sort(%x: tensor<3000xf32>, %out: tensor<3000x!tt.ptr<f32>>, %live: tensor<3000xi1>) {
  %sorted = tt.sort %x {axis = 0} : (tensor<3000xf32>) -> tensor<3000xf32>
  tt.store %out, %sorted, %live : (tensor<3000x!tt.ptr<f32>>, tensor<3000xf32>, tensor<3000xi1>) -> ()
  func.return
}

// CHECK-LABEL: @short_rows
// CHECK: arith.sitofp
// CHECK: tt.sort {{.*}} -> tensor<4x13xf32>
func.func @short_rows(%x: tensor<4x13xi16>, %out: tensor<4x13x!tt.ptr<i16>>, %live: tensor<4x13xi1>) {
  %sorted = tt.sort %x {axis = 1} : (tensor<4x13xi16>) -> tensor<4x13xi16>
  tt.store %out, %sorted, %live : (tensor<4x13x!tt.ptr<i16>>, tensor<4x13xi16>, tensor<4x13xi1>) -> ()
  func.return
}
