// RUN: tilewright opt -p lower-descriptors %s | filecheck %s

!block = tensor<16x32xf16>
!desc = !tt.tensordesc<!block>

// A stride that isn't known is checked at run time.
// CHECK-LABEL: @copy
// CHECK: tt.assert {{.*}}kind = "alignment"
// CHECK: tt.window {{.*}} : !tt.window<tensor<16x32xf16>>
// CHECK: %[[BLOCK:[\w.]+]] = tt.read
// CHECK: tt.write %{{[\w.]+}}, %[[BLOCK]]
// CHECK-NOT: tt.descriptor_
func.func @copy(%x: !tt.ptr<f16>, %n: i32, %stride: i64, %row: i32) {
  %false = arith.constant false
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %desc = tt.make_tensor_descriptor %x, %false, %n, %n, %stride, %one : (!tt.ptr<f16>, i1, i32, i32, i64, i64) -> !desc
  %block = tt.descriptor_load %desc, %row, %zero : (!desc, i32, i32) -> !block
  tt.descriptor_store %desc, %block, %zero, %zero : (!desc, !block, i32, i32) -> ()
  func.return
}

// CHECK-LABEL: @known_stride
// CHECK-NOT: tt.assert
// CHECK: tt.write
func.func @known_stride(%x: !tt.ptr<f16>, %n: i32, %block: !block) {
  %false = arith.constant false
  %stride = arith.constant 64 : i64
  %one = arith.constant 1 : i64
  %desc = tt.make_tensor_descriptor %x, %false, %n, %n, %stride, %one : (!tt.ptr<f16>, i1, i32, i32, i64, i64) -> !desc
  tt.descriptor_store %desc, %block, %n, %n : (!desc, !block, i32, i32) -> ()
  func.return
}
