// RUN: tilewright opt -p assign-cores %s | filecheck %s

!half = tensor<16x16xf16>
!float = tensor<16x16xf32>

// Reads go straight to L1, the sum joins the second product in L0C, and the result leaves from there.
// CHECK-LABEL: @cube_only
// CHECK: tt.read {{.*}} -> tensor<16x16xf16, "cube">
// CHECK-NOT: tt.exchange
// CHECK: %[[FIRST:[\w.]+]] = tt.dot
// CHECK-NEXT: %[[SUM:[\w.]+]] = tt.dot %{{[\w.]+}}, %{{[\w.]+}}, %[[FIRST]]
// CHECK-NEXT: tt.write %out, %[[SUM]]
func.func @cube_only(%in: !tt.window<!half>, %out: !tt.window<!float>, %other: f16) {
  %zero = arith.constant 0.0 : f32
  %zeros = tt.splat %zero : (f32) -> !float
  %a = tt.read %in, %other : (!tt.window<!half>, f16) -> !half
  %first = tt.dot %a, %a, %zeros : (!half, !half, !float) -> !float
  %second = tt.dot %a, %a, %zeros : (!half, !half, !float) -> !float
  %sum = arith.addf %first, %second : !float
  tt.write %out, %sum : (!tt.window<!float>, !float) -> ()
  func.return
}

// CHECK-LABEL: @vector_work_on_both_sides
// CHECK: math.exp
// CHECK-NEXT: tt.exchange {{.*}} -> tensor<16x16xf16, "cube">
// CHECK: tt.dot
// CHECK-NEXT: tt.exchange {{.*}} -> tensor<16x16xf32>
// CHECK-NEXT: math.sqrt
func.func @vector_work_on_both_sides(%in: !tt.window<!half>, %out: !tt.window<!float>, %other: f16) {
  %zero = arith.constant 0.0 : f32
  %zeros = tt.splat %zero : (f32) -> !float
  %x = tt.read %in, %other : (!tt.window<!half>, f16) -> !half
  %a = math.exp %x : !half
  %product = tt.dot %a, %a, %zeros : (!half, !half, !float) -> !float
  %root = math.sqrt %product : !float
  tt.write %out, %root : (!tt.window<!float>, !float) -> ()
  func.return
}
