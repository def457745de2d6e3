// RUN: tilewright opt -p settle-placement %s | filecheck %s

// CHECK-LABEL: func.func @only_buffers
// CHECK-NEXT: arith.constant 0 : i64
// CHECK-NEXT: tt.store
// CHECK-NEXT: func.return
func.func @only_buffers(%out: !tt.ptr<i64>, %live: i1) {
  tt.enter_scope {core = "vector"} : () -> ()
  %core = tt.vector_core {implied} : () -> i64
  tt.store %out, %core, %live : (!tt.ptr<i64>, i64, i1) -> ()
  tt.leave_scope : () -> ()
  func.return
}

// CHECK-LABEL: func.func @by_hand
// CHECK-NEXT: tt.enter_scope
// CHECK-NEXT: %core = tt.vector_core :
func.func @by_hand() {
  tt.enter_scope {core = "vector"} : () -> ()
  %core = tt.vector_core {implied} : () -> i64
  %asked = tt.vector_core : () -> i64
  tt.set_event %asked {core = "vector"} : (i64) -> ()
  tt.leave_scope : () -> ()
  func.return
}
