// RUN: tilewright opt -p fit-blocks %s | filecheck %s

// Each consumer gets a loop of its own, and loads its pieces afresh.
func.func @centre(%x: !tt.ptr<f32>) attributes {tilewright.lane_limit = 128} {
  %true = arith.constant true
  %lanes = tt.make_range {start = 0} : () -> tensor<300xi32>
  %base = tt.splat %x : (!tt.ptr<f32>) -> tensor<300x!tt.ptr<f32>>
  %at = tt.addptr %base, %lanes : (tensor<300x!tt.ptr<f32>>, tensor<300xi32>) -> tensor<300x!tt.ptr<f32>>
  %all = tt.splat %true : (i1) -> tensor<300xi1>
  %values = tt.load %at, %all : (tensor<300x!tt.ptr<f32>>, tensor<300xi1>) -> tensor<300xf32>
  %peak = tt.reduce %values {axis = 0} : (tensor<300xf32>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %larger = arith.maxnumf %a, %b : f32
    tt.reduce.return %larger : (f32) -> ()
  }
  %peaks = tt.splat %peak : (f32) -> tensor<300xf32>
  %centred = arith.subf %values, %peaks : tensor<300xf32>
  tt.store %at, %centred, %all : (tensor<300x!tt.ptr<f32>>, tensor<300xf32>, tensor<300xi1>) -> ()
  func.return
}
// CHECK-NOT: tensor<300x
// CHECK: %[[PEAK:.*]] = scf.for
// CHECK:   tt.load {{.*}} -> tensor<100xf32>
// CHECK:   tt.reduce
// CHECK:   scf.if
// CHECK: scf.for
// CHECK:   tt.load {{.*}} -> tensor<100xf32>
// CHECK:   tt.splat %[[PEAK]]
// CHECK:   tt.store
// CHECK-NOT: tt.workspace
