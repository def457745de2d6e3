// RUN: tilewright opt -p simplify %s | filecheck %s

// Identities fold, equal ops merge, and what nothing uses goes.
// CHECK-LABEL: @scalars
// CHECK-NEXT: %[[SQUARE:[\w.]+]] = arith.muli %n, %n
// CHECK-NEXT: %[[SUM:[\w.]+]] = arith.addi %[[SQUARE]], %[[SQUARE]]
// CHECK-NEXT: tt.store %out, %[[SUM]]
func.func @scalars(%out: !tt.ptr<i32>, %n: i32, %live: i1) {
  %zero = arith.constant 0 : i32
  %same = arith.addi %n, %zero : i32
  %a = arith.muli %same, %n : i32
  %b = arith.muli %n, %n : i32
  %unused = arith.subi %a, %n : i32
  %sum = arith.addi %a, %b : i32
  tt.store %out, %sum, %live : (!tt.ptr<i32>, i32, i1) -> ()
  func.return
}

// Arithmetic moves ahead of a broadcast.
// CHECK-LABEL: @splats
// CHECK-NEXT: arith.mulf %x, %x : f32
// CHECK-NEXT: tt.splat
func.func @splats(%out: !tt.window<tensor<64xf32>>, %x: f32) {
  %wide = tt.splat %x : (f32) -> tensor<64xf32>
  %square = arith.mulf %wide, %wide : tensor<64xf32>
  tt.write %out, %square : (!tt.window<tensor<64xf32>>, tensor<64xf32>) -> ()
  func.return
}

// CHECK-LABEL: @loop_that_never_runs
// CHECK-NEXT: func.return
func.func @loop_that_never_runs(%out: !tt.ptr<i32>, %live: i1) {
  %one = arith.constant 1 : i32
  scf.for %i = %one to %one step %one : i32 {
    tt.store %out, %i, %live : (!tt.ptr<i32>, i32, i1) -> ()
  }
  func.return
}

// A mask that went through integers is the mask again.
// CHECK-LABEL: @masks
// CHECK-NEXT: %[[BOTH:[\w.]+]] = arith.andi %a, %b
// CHECK-NEXT: tt.store %out, %n, %[[BOTH]]
func.func @masks(%out: !tt.ptr<i32>, %n: i32, %a: i1, %b: i1) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %chosen = arith.select %a, %one, %zero : i32
  %first = arith.cmpi ne, %chosen, %zero : i32
  %widened = arith.extui %b : i1 to i32
  %second = arith.cmpi sgt, %widened, %zero : i32
  %both = arith.muli %first, %second : i1
  tt.store %out, %n, %both : (!tt.ptr<i32>, i32, i1) -> ()
  func.return
}
