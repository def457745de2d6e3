// RUN: tilewright opt -p expand-math %s | filecheck %s

// CHECK-LABEL: @built_from_others
// CHECK: arith.extf %x
// CHECK: math.sqrt {{.*}}xf32>
// CHECK: arith.divf
// CHECK: arith.truncf
// CHECK-NOT: math.rsqrt
func.func @built_from_others(%x: tensor<8xf16>) {
  %y = math.rsqrt %x : tensor<8xf16>
  func.return
}

// The scalar unit has no math, so one lane of a vector does it.
// CHECK-LABEL: @scalar
// CHECK: math.exp {{.*}} : tensor<1xf32>
// CHECK: tt.unsplat
func.func @scalar(%x: f32) {
  %y = math.exp %x : f32
  func.return
}

// CHECK-LABEL: @library_call
// CHECK-NOT: math.libdevice
// CHECK: arith.cmpf une, %x, %x
func.func @library_call(%x: tensor<8xf32>) {
  %y = math.libdevice %x {function = "isnan"} : (tensor<8xf32>) -> tensor<8xi1>
  func.return
}
