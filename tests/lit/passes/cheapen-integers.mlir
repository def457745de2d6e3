// RUN: tilewright opt -p cheapen-integers,simplify %s | filecheck %s
// RUN: tilewright opt --target a5 -p cheapen-integers %s | filecheck %s --check-prefix=A5

// CHECK-LABEL: @power_of_two
// CHECK-NOT: arith.divsi
// CHECK: arith.shrsi
// CHECK-NOT: arith.divsi
// CHECK: tt.store
func.func @power_of_two(%x: tensor<8xi32>, %out: tensor<8x!tt.ptr<i32>>, %live: tensor<8xi1>) {
  %eight = arith.constant 8 : i32
  %by = tt.splat %eight : (i32) -> tensor<8xi32>
  %quotient = arith.divsi %x, %by : tensor<8xi32>
  tt.store %out, %quotient, %live : (tensor<8x!tt.ptr<i32>>, tensor<8xi32>, tensor<8xi1>) -> ()
  func.return
}

// CHECK-LABEL: @widened_lanes
// CHECK-NOT: tensor<8xi64>
// CHECK: arith.cmpi slt, %x, {{.*}} : tensor<8xi32>
// CHECK-NOT: tensor<8xi64>
// CHECK: tt.store
func.func @widened_lanes(%x: tensor<8xi32>, %limit: i64, %out: tensor<8x!tt.ptr<i32>>) {
  %wide = arith.extsi %x : tensor<8xi32> to tensor<8xi64>
  %limits = tt.splat %limit : (i64) -> tensor<8xi64>
  %live = arith.cmpi slt, %wide, %limits : tensor<8xi64>
  tt.store %out, %x, %live : (tensor<8x!tt.ptr<i32>>, tensor<8xi32>, tensor<8xi1>) -> ()
  func.return
}

// CHECK-LABEL: @by_floats
// CHECK-NOT: arith.remsi
// CHECK-COUNT-2: arith.divf
// CHECK-NOT: arith.remsi
// CHECK: tt.store
func.func @by_floats(%x: tensor<8xi32>, %y: tensor<8xi32>, %out: tensor<8x!tt.ptr<i32>>, %live: tensor<8xi1>) {
  %rest = arith.remsi %x, %y : tensor<8xi32>
  tt.store %out, %rest, %live : (tensor<8x!tt.ptr<i32>>, tensor<8xi32>, tensor<8xi1>) -> ()
  func.return
}

// A5-LABEL: @remainder_of_int64
// A5-NEXT: %[[QUOTIENT:[\w.]+]] = arith.divsi %x, %by
// A5-NEXT: %[[WHOLE:[\w.]+]] = arith.muli %[[QUOTIENT]], %by
// A5-NEXT: arith.subi %x, %[[WHOLE]]
func.func @remainder_of_int64(%x: tensor<8xi64>, %by: tensor<8xi64>, %out: tensor<8x!tt.ptr<i64>>, %live: tensor<8xi1>) {
  %rest = arith.remsi %x, %by : tensor<8xi64>
  tt.store %out, %rest, %live : (tensor<8x!tt.ptr<i64>>, tensor<8xi64>, tensor<8xi1>) -> ()
  func.return
}
