// RUN: tilewright opt -p tile-dots %s | filecheck %s

// CHECK-LABEL: @fits
// CHECK-NEXT: tt.dot %a, %b, %c
func.func @fits(%a: tensor<128x128xf16>, %b: tensor<128x128xf16>, %c: tensor<128x128xf32>) {
  %d = tt.dot %a, %b, %c : (tensor<128x128xf16>, tensor<128x128xf16>, tensor<128x128xf32>) -> tensor<128x128xf32>
  func.return
}

// The accumulator stays whole, and a loop goes along K.
// CHECK-LABEL: @deeper_than_l1
// CHECK: scf.for {{.*}} = %c) -> (tensor<128x128xf32>)
// CHECK-NOT: scf.for
// CHECK: tt.dot {{.*}} : (tensor<128x128xf16>, tensor<128x128xf16>,
func.func @deeper_than_l1(%a: tensor<128x2048xf16>, %b: tensor<2048x128xf16>, %c: tensor<128x128xf32>) {
  %d = tt.dot %a, %b, %c : (tensor<128x2048xf16>, tensor<2048x128xf16>, tensor<128x128xf32>) -> tensor<128x128xf32>
  func.return
}

// Each block of the result goes to the workspace.
// CHECK-LABEL: @wider_than_l0c
// CHECK: tt.workspace {elements = 65536 : i64} : () -> !tt.ptr<f32>
// CHECK: scf.for
// CHECK: scf.for
// CHECK: tt.dot {{.*}} -> tensor<128x128xf32>
// CHECK: tt.write
func.func @wider_than_l0c(%a: tensor<256x32xf16>, %b: tensor<32x256xf16>, %c: tensor<256x256xf32>) {
  %d = tt.dot %a, %b, %c : (tensor<256x32xf16>, tensor<32x256xf16>, tensor<256x256xf32>) -> tensor<256x256xf32>
  func.return
}
