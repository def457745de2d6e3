// RUN: tilewright opt -p halve-rows %s | filecheck %s

!left = tensor<16x16xf16, "cube">
!product = tensor<16x16xf32, "cube">
!float = tensor<16x16xf32>

// CHECK-LABEL: @independent_rows
// CHECK: tt.exchange {{.*}}{halved} {{.*}} -> tensor<8x16xf32>
// CHECK: math.exp {{.*}} : tensor<8x16xf32>
// CHECK: tt.write {{.*}}{halved}
func.func @independent_rows(%a: !left, %c: !product, %out: !tt.ptr<f32>, %i: index) {
  %window = tt.window %out strides[%i, %i] lower[%i, %i] upper[%i, %i] : !tt.window<!float>
  %product = tt.dot %a, %a, %c : (!left, !left, !product) -> !product
  %x = tt.exchange %product : (!product) -> !float
  %y = math.exp %x : !float
  %sum = arith.addf %x, %y : !float
  tt.write %window, %sum : (!tt.window<!float>, !float) -> ()
  func.return
}

// Half of this sum needs every row, so both cores take all, and the first writes.
// CHECK-LABEL: @dependent_rows
// CHECK: pto.get_subblock_idx
// CHECK: tt.exchange {{.*}} -> tensor<16x16xf32>
// CHECK: scf.if
// CHECK-NEXT: tt.write
// CHECK-NOT: halved
func.func @dependent_rows(%a: !left, %c: !product, %out: !tt.ptr<f32>, %i: index) {
  %window = tt.window %out strides[%i, %i] lower[%i, %i] upper[%i, %i] : !tt.window<!float>
  %product = tt.dot %a, %a, %c : (!left, !left, !product) -> !product
  %x = tt.exchange %product : (!product) -> !float
  %y = tt.trans %x {order = [1, 0]} : (!float) -> !float
  %sum = arith.addf %x, %y : !float
  tt.write %window, %sum : (!tt.window<!float>, !float) -> ()
  func.return
}
