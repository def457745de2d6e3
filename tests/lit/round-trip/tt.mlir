// RUN: tilewright opt %s | tilewright opt - | filecheck %s

func.func @kernel(%x: !tt.ptr<f32>, %i: index, %other: f32) {
  // CHECK: tt.window %x strides[%i] lower[%i] upper[%i] start[%i] modulus[%i] : !tt.window<tensor<13xf32>>
  %window = tt.window %x strides[%i] lower[%i] upper[%i] start[%i] modulus[%i] : !tt.window<tensor<13xf32>>
  // CHECK: %data = tt.read %window, %other : (!tt.window<tensor<13xf32>>, f32) -> tensor<13xf32>
  %data = tt.read %window, %other : (!tt.window<tensor<13xf32>>, f32) -> tensor<13xf32>
  // CHECK: arith.cmpf olt, %data, %data : tensor<13xf32>
  %less = arith.cmpf olt, %data, %data : tensor<13xf32>
  // CHECK: arith.select %less, %data, %data : tensor<13xi1>, tensor<13xf32>
  %chosen = arith.select %less, %data, %data : tensor<13xi1>, tensor<13xf32>
  // CHECK: tt.reduce %chosen {axis = 0 : i64} : (tensor<13xf32>) -> f32 {
  %total = tt.reduce %chosen {axis = 0} : (tensor<13xf32>) -> f32 {
  ^combine(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    // CHECK: tt.reduce.return %sum : (f32) -> ()
    tt.reduce.return %sum : (f32) -> ()
  }
  func.return
}
