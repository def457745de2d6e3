// RUN: tilewright opt -p drop-overhangs,simplify %s | filecheck %s

// CHECK-LABEL: func.func @counts_up
// CHECK-NOT: arith.minsi
func.func @counts_up(%out: !tt.ptr<i32>, %live: i1, %n: i32) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 16 : i32
  %first = tt.get_program_id {axis = 0 : i64} : () -> i32
  %last = scf.for %i = %zero to %n step %step iter_args(%offset = %first) -> (i32) : i32 {
    %overhang = arith.minsi %offset, %zero {overhang} : i32
    tt.store %out, %overhang, %live : (!tt.ptr<i32>, i32, i1) -> ()
    %next = arith.addi %offset, %step : i32
    scf.yield %next : i32
  }
  func.return
}

// CHECK-LABEL: func.func @may_be_negative
// CHECK: arith.minsi %offset, %zero : i32
func.func @may_be_negative(%out: !tt.ptr<i32>, %live: i1, %offset: i32) {
  %zero = arith.constant 0 : i32
  %overhang = arith.minsi %offset, %zero {overhang} : i32
  tt.store %out, %overhang, %live : (!tt.ptr<i32>, i32, i1) -> ()
  func.return
}
