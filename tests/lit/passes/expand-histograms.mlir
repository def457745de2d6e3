// RUN: tilewright opt -p expand-histograms,simplify %s | filecheck %s

// CHECK-LABEL: @few_bins
// CHECK: arith.cmpi eq, %x
// CHECK: tt.reduce
// CHECK-NOT: scalar_loop
func.func @few_bins(%x: tensor<100xi32>, %out: tensor<4x!tt.ptr<i32>>, %live: tensor<4xi1>) {
  %counts = tt.histogram %x : (tensor<100xi32>) -> tensor<4xi32>
  tt.store %out, %counts, %live : (tensor<4x!tt.ptr<i32>>, tensor<4xi32>, tensor<4xi1>) -> ()
  func.return
}
