// RUN: tilewright opt -p expand-maps,simplify %s | filecheck %s

// CHECK-LABEL: @branches
// CHECK-NOT: scf.if
// CHECK: [[LESS:%.*]] = arith.cmpi slt, %x, %y : tensor<8xi32>
// CHECK: arith.select [[LESS]], %x, %y : tensor<8xi1>, tensor<8xi32>
func.func @branches(%x: tensor<8xi32>, %y: tensor<8xi32>, %out: tensor<8x!tt.ptr<i32>>, %live: tensor<8xi1>) {
  %least = tt.map_elementwise %x, %y {pack = 1} : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi32> {
  ^bb0(%a: i32, %b: i32):
    %less = arith.cmpi slt, %a, %b : i32
    %chosen = scf.if %less -> (i32) {
      scf.yield %a : i32
    } else {
      scf.yield %b : i32
    }
    tt.reduce.return %chosen : (i32) -> ()
  }
  tt.store %out, %least, %live : (tensor<8x!tt.ptr<i32>>, tensor<8xi32>, tensor<8xi1>) -> ()
  func.return
}

// CHECK-LABEL: @effects
// CHECK: scf.for
// CHECK: tt.extract_slice %x
// CHECK: tt.assert
// CHECK: tt.insert_slice
// CHECK: tilewright.scalar_loop
func.func @effects(%x: tensor<8xi1>, %out: tensor<8x!tt.ptr<i8>>, %bytes: tensor<8xi8>) {
  %same = tt.map_elementwise %x {pack = 1} : (tensor<8xi1>) -> tensor<8xi1> {
  ^bb0(%a: i1):
    tt.assert %a {kind = "assertion", message = "false"} : (i1) -> ()
    tt.reduce.return %a : (i1) -> ()
  }
  tt.store %out, %bytes, %same : (tensor<8x!tt.ptr<i8>>, tensor<8xi8>, tensor<8xi1>) -> ()
  func.return
}
