// RUN: tilewright opt -p stage-accesses %s | filecheck %s

// CHECK-LABEL: @contiguous
// CHECK-NOT: tt.copy
// CHECK: tt.read
func.func @contiguous(%x: !tt.ptr<f32>, %n: index, %other: f32) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %window = tt.window %x strides[%one] lower[%zero] upper[%n] : !tt.window<tensor<8xf32>>
  %data = tt.read %window, %other : (!tt.window<tensor<8xf32>>, f32) -> tensor<8xf32>
  func.return
}

// The detour through the workspace is taken only if the stride turns out not to be 1.
// CHECK-LABEL: @unknown_stride
// CHECK: %[[DENSE:[\w.]+]] = arith.cmpi eq, %n,
// CHECK: %[[STAGE:[\w.]+]] = tt.workspace
// CHECK: arith.select %[[DENSE]], %x, %[[STAGE]]
// CHECK: scf.if
// CHECK: tt.copy
// CHECK: tt.read
func.func @unknown_stride(%x: !tt.ptr<f32>, %n: index, %other: f32) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %window = tt.window %x strides[%n] lower[%zero] upper[%n] : !tt.window<tensor<8xf32>>
  %data = tt.read %window, %other : (!tt.window<tensor<8xf32>>, f32) -> tensor<8xf32>
  func.return
}
