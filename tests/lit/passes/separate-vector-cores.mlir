// RUN: tilewright opt -p separate-vector-cores %s | filecheck %s

// CHECK: %scratch = tt.workspace {elements = 16 : i64}
// CHECK: pto.get_subblock_idx
// CHECK: %[[OWN:.*]] = tt.addptr %scratch
// CHECK: tt.window %[[OWN]]
// CHECK: tt.write {{.*}} {halved}
func.func @own_workspace(%zero: index, %one: index, %eight: index) {
  %core = tt.vector_core : () -> i64
  %value = tt.splat %core : (i64) -> tensor<8xi64>
  %scratch = tt.workspace {elements = 8 : i64} : () -> !tt.ptr<i64>
  %window = tt.window %scratch strides[%one] lower[%zero] upper[%eight] : !tt.window<tensor<8xi64>>
  tt.write %window, %value : (!tt.window<tensor<8xi64>>, tensor<8xi64>) -> ()
  func.return
}
