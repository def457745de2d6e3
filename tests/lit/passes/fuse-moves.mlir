// RUN: tilewright opt -p fuse-moves %s | filecheck %s

// CHECK-LABEL: @interleave
// CHECK-NOT: tensor<9x2xf32>
// CHECK: tt.strided %x, {{.*}} {sizes = [9 : i64, 2 : i64], strides = [1 : i64, 9 : i64]}
func.func @interleave(%x: tensor<2x9xf32>, %out: tensor<18x!tt.ptr<f32>>, %live: tensor<18xi1>) {
  %pairs = tt.trans %x {order = [1, 0]} : (tensor<2x9xf32>) -> tensor<9x2xf32>
  %woven = tt.reshape %pairs : (tensor<9x2xf32>) -> tensor<18xf32>
  tt.store %out, %woven, %live : (tensor<18x!tt.ptr<f32>>, tensor<18xf32>, tensor<18xi1>) -> ()
  func.return
}

// CHECK-LABEL: @free_reshape
// CHECK: tt.reshape
// CHECK: tt.trans
func.func @free_reshape(%x: tensor<128xf32>, %out: tensor<16x8x!tt.ptr<f32>>, %live: tensor<16x8xi1>) {
  %rows = tt.reshape %x : (tensor<128xf32>) -> tensor<8x16xf32>
  %columns = tt.trans %rows {order = [1, 0]} : (tensor<8x16xf32>) -> tensor<16x8xf32>
  tt.store %out, %columns, %live : (tensor<16x8x!tt.ptr<f32>>, tensor<16x8xf32>, tensor<16x8xi1>) -> ()
  func.return
}
