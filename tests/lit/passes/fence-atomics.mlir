// RUN: tilewright opt -p fence-atomics %s | filecheck %s

// CHECK-LABEL: @unlocks
// CHECK-NEXT: tt.store
// CHECK-NEXT: tt.block_barrier
// CHECK-NEXT: tt.atomic {{.*}}"xchg"
// CHECK-NEXT: tt.atomic {{.*}}"add"
func.func @unlocks(%lock: !tt.ptr<i32>, %data: !tt.ptr<i32>, %value: i32, %live: i1) {
  tt.store %data, %value, %live : (!tt.ptr<i32>, i32, i1) -> ()
  %held = tt.atomic %lock, %value, %live {kind = "xchg", releases} : (!tt.ptr<i32>, i32, i1) -> i32
  %relaxed = tt.atomic %lock, %value, %live {kind = "add"} : (!tt.ptr<i32>, i32, i1) -> i32
  func.return
}

// CHECK-LABEL: @only_sums
// CHECK-NOT: tt.block_barrier
func.func @only_sums(%sums: tensor<8x!tt.ptr<f32>>, %values: tensor<8xf32>, %live: tensor<8xi1>) {
  %old = tt.atomic %sums, %values, %live {kind = "add", releases} : (tensor<8x!tt.ptr<f32>>, tensor<8xf32>, tensor<8xi1>) -> tensor<8xf32>
  func.return
}
