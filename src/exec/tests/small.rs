//! The engine's buffers, on graphs so small that `scripts/miri` runs them.

use bytes::Bytes;

use super::*;

/// It reuses temporaries, reads views at an offset, and has a stage whose size only a run can tell.
const GRAPH: &str = "g (float[N,5] x, float[5,5] w) => (float[N,2] y, int64[2,M] at)
    <int64[1] start = {1}, int64[1] end = {3}> {
        a = MatMul(x, w)  b = Transpose(a)  c = Slice(b, start, end)  d = Transpose(c)  y = Mul(d, d)  at = NonZero(y)
    }";

/// The same tensor at an odd address, as weights lie in a mapped file.
fn misaligned(tensor: &Tensor) -> Tensor {
    let mut padded = vec![0; tensor.byte_len() + 1];
    let start = 1 - padded.as_ptr().addr() % 2;
    padded[start..][..tensor.byte_len()].copy_from_slice(tensor.bytes());
    let bytes = Bytes::from(padded).slice(start..start + tensor.byte_len());
    Tensor::from_bytes(tensor.dtype(), tensor.shape(), bytes).unwrap()
}

#[test]
fn buffers_grow_and_are_reused_while_the_caller_holds_outputs() {
    let model = model(GRAPH);
    let plan = Plan::new(&model, &Options { threads: 2, fuse: true, isa: Isa::named("portable").unwrap() }).unwrap();
    let mut session = plan.session();
    let mut held = Vec::new();
    for (rows, seed) in [(2, 1), (2, 2), (5, 3)] {
        let feed = feed(&model, rows, seed);
        feed.iter().for_each(|(name, tensor)| session.set_input(name, &misaligned(tensor)).unwrap());
        session.run().unwrap();
        held.push((session.outputs().unwrap(), interpret(&model, &feed)));
    }
    drop(session);
    held.iter().for_each(|(got, want)| assert_close(got, want, GRAPH));
}
