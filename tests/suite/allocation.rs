//! The native engine allocates nothing once it has seen the input shapes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use graphwright::exec::{Options, Plan, Session};
use graphwright::tensor::Tensor;
use ndarray::Array2;

thread_local! {
    /// Other tests run beside this one, so each thread counts for itself.
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the memory came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A transformer block as exporters write it, shape arithmetic included.
const BLOCK: &str = r#"<ir_version: 9, opset_import: ["" : 20]>
    block (int64[B,S] ids) => (float[B,S,32] y, float[B,32] pooled)
    <float[9,32] table, float[32] gain, float[32,96] w, float[32,32] w2, int64[2] split = {4, 8}, int64[1] one = {1}> {
        x = Gather(table, ids)
        normalized = LayerNormalization(x, gain)
        projected = MatMul(normalized, w)
        q, k, v = Split <axis = 2, num_outputs = 3> (projected)
        sizes = Shape(ids)
        by_head = Concat <axis = 0> (sizes, split)
        q4 = Reshape(q, by_head)
        k4 = Reshape(k, by_head)
        v4 = Reshape(v, by_head)
        qt = Transpose <perm = [0,2,1,3]> (q4)
        kt = Transpose <perm = [0,2,3,1]> (k4)
        vt = Transpose <perm = [0,2,1,3]> (v4)
        scores = MatMul(qt, kt)
        weights = Softmax(scores)
        mixed = MatMul(weights, vt)
        by_position = Transpose <perm = [0,2,1,3]> (mixed)
        full = Shape(x)
        joined = Reshape(by_position, full)
        out = MatMul(joined, w2)
        sum = Add(out, x)
        y = Gelu(sum)
        pooled = ReduceMean <keepdims = 0> (y, one)
    }"#;

fn allocations_in_a_run(session: &mut Session, ids: &Array2<i64>) -> usize {
    let before = ALLOCATIONS.get();
    session.set_array("ids", ids).unwrap();
    session.run().unwrap();
    assert_eq!(session.output::<f32>("y").unwrap().shape(), [ids.nrows(), ids.ncols(), 32]);
    ALLOCATIONS.get() - before
}

#[test]
fn a_repeated_run_allocates_nothing() {
    let model = graphwright::text::parse_with(BLOCK, |name, _| {
        let shapes: [(&str, &[usize]); 4] = [("table", &[9, 32]), ("gain", &[32]), ("w", &[32, 96]), ("w2", &[32, 32])];
        let shape = shapes.iter().find(|(known, _)| *known == name)?.1;
        Tensor::new(shape, (0..shape.iter().product()).map(|index: usize| (index as f32).sin()).collect()).ok()
    })
    .unwrap();
    for fuse in [true, false] {
        let plan = Plan::new(&model, &Options::default().with_fuse(fuse)).unwrap();
        let mut session = plan.session();
        for shape in [(2, 11), (1, 1), (3, 40)] {
            let ids = |shift| Array2::from_shape_fn(shape, |(row, column)| ((row + column + shift) % 9) as i64);
            assert!(allocations_in_a_run(&mut session, &ids(0)) > 0, "the first run with new shapes must be counted");
            assert_eq!(allocations_in_a_run(&mut session, &ids(1)), 0);
            assert_eq!(allocations_in_a_run(&mut session, &ids(2)), 0);
        }
    }
}
