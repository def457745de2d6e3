// RUN: tilewright opt -p inline %s | filecheck %s

// The call goes, and so does its callee. What follows an early return moves into the other arm of a branch.
// CHECK-LABEL: @kernel
// CHECK-NOT: func.call
// CHECK: scf.if %done
// CHECK: else
// CHECK: %[[TWICE:[\w.]+]] = arith.addi %n, %n
// CHECK: tt.store %out, %[[TWICE]]
// CHECK-NOT: @twice
func.func @kernel(%out: !tt.ptr<i32>, %n: i32, %done: i1) {
  cf.cond_br %done, ^early, ^rest
^early:
  func.return
^rest:
  %true = arith.constant true
  %value = func.call @twice(%n) : (i32) -> i32
  tt.store %out, %value, %true : (!tt.ptr<i32>, i32, i1) -> ()
  func.return
}

func.func private @twice(%x: i32) -> i32 {
  %sum = arith.addi %x, %x : i32
  func.return %sum : i32
}
