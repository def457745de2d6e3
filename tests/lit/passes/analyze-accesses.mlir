// RUN: tilewright opt -p analyze-accesses,simplify %s | filecheck %s

!pointers = tensor<8x!tt.ptr<f32>>

// A range of addresses under a range mask is one window. Offsets that are data make a gather or a scatter.
// CHECK-LABEL: @ladder
// CHECK: tt.window %x {{.*}} : !tt.window<tensor<8xf32>>
// CHECK: tt.read
// CHECK: %[[OFFSETS:[\w.]+]] = arith.fptosi
// CHECK: tt.gather %x, %[[OFFSETS]]
// CHECK: tt.scatter %x, %[[OFFSETS]]
// CHECK-NOT: x!tt.ptr
func.func @ladder(%x: !tt.ptr<f32>, %n: i32) {
  %lanes = tt.make_range {start = 0} : () -> tensor<8xi32>
  %limit = tt.splat %n : (i32) -> tensor<8xi32>
  %live = arith.cmpi slt, %lanes, %limit : tensor<8xi32>
  %base = tt.splat %x : (!tt.ptr<f32>) -> !pointers
  %dense = tt.addptr %base, %lanes : (!pointers, tensor<8xi32>) -> !pointers
  %data = tt.load %dense, %live : (!pointers, tensor<8xi1>) -> tensor<8xf32>
  %offsets = arith.fptosi %data : tensor<8xf32> to tensor<8xi32>
  %anywhere = tt.addptr %base, %offsets : (!pointers, tensor<8xi32>) -> !pointers
  %picked = tt.load %anywhere, %live : (!pointers, tensor<8xi1>) -> tensor<8xf32>
  tt.store %anywhere, %picked, %live : (!pointers, tensor<8xf32>, tensor<8xi1>) -> ()
  func.return
}

// Even one element leaves as a transfer.
// CHECK-LABEL: @scalar_store
// CHECK: tt.write {{.*}}tensor<1xf32>
func.func @scalar_store(%x: !tt.ptr<f32>, %value: f32, %live: i1) {
  tt.store %x, %value, %live : (!tt.ptr<f32>, f32, i1) -> ()
  func.return
}
