// RUN: tilewright opt -p expand-argmax %s | filecheck %s

// CHECK: %[[PEAK:.*]] = tt.reduce %x {axis = 0
// CHECK: arith.maxnumf
// CHECK: arith.cmpf oeq, %x
// CHECK: tt.reduce
// CHECK: arith.maxsi
// CHECK-NOT: tt.reduce %
func.func @last_largest(%x: tensor<8xf32>, %out: !tt.ptr<i32>, %live: i1) {
  %lanes = tt.make_range {start = 0} : () -> tensor<8xi32>
  %peak, %where = tt.reduce %x, %lanes {axis = 0} : (tensor<8xf32>, tensor<8xi32>) -> (f32, i32) {
  ^bb0(%a: f32, %i: i32, %b: f32, %j: i32):
    %wins = arith.cmpf ogt, %a, %b : f32
    %value = arith.select %wins, %a, %b : f32
    %index = arith.select %wins, %i, %j : i32
    tt.reduce.return %value, %index : (f32, i32) -> ()
  }
  tt.store %out, %where, %live : (!tt.ptr<i32>, i32, i1) -> ()
  func.return
}
