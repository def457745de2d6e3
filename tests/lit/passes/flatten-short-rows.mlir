// RUN: tilewright opt -p flatten-short-rows,fuse-moves %s | filecheck %s

// CHECK-LABEL: @points
// CHECK-NOT: tensor<500x3xf32>
// CHECK: tt.read {{.*}} -> tensor<1500xf32>
// CHECK: arith.mulf {{.*}} : tensor<1500xf32>
// CHECK: tt.strided {{.*}} -> tensor<3x500xf32>
// CHECK: tt.reduce {{.*}} {axis = 0 : i64}
func.func @points(%x: !tt.ptr<f32>, %live: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0.0 : f32
  %rows = tt.window %x strides[%c3, %c1] lower[%c0, %c0] upper[%live, %c3] : !tt.window<tensor<500x3xf32>>
  %points = tt.read %rows, %zero : (!tt.window<tensor<500x3xf32>>, f32) -> tensor<500x3xf32>
  %squares = arith.mulf %points, %points : tensor<500x3xf32>
  %lengths = tt.reduce %squares {axis = 1} : (tensor<500x3xf32>) -> tensor<500xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tt.reduce.return %sum : (f32) -> ()
  }
  %row = tt.window %x strides[%c1] lower[%c0] upper[%live] : !tt.window<tensor<500xf32>>
  tt.write %row, %lengths : (!tt.window<tensor<500xf32>>, tensor<500xf32>) -> ()
  func.return
}
