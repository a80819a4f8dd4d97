//! Taking raw images.

use graphwright::check::{Census, Tensors};
use graphwright::convert::{self, ImageInput};
use graphwright::ndarray::{Array4, Axis, Ix4};
use graphwright::passes::{self, Options};
use graphwright::tensor::Tensor;

use super::{assert_close, run};
use crate::support::{assert_contains, model};

const MEAN: [f32; 3] = [124.0, 116.0, 104.0];
const STD: [f32; 3] = [58.0, 57.0, 56.0];

fn image(format: &str) -> ImageInput {
    let mut image: ImageInput = format.parse().unwrap();
    (image.mean, image.std) = (MEAN.map(f64::from).into(), STD.map(f64::from).into());
    image
}

fn feed(x: Tensor) -> Tensors {
    Tensors::from([("x".to_owned(), x)])
}

#[test]
fn every_format_gives_what_normalizing_by_hand_gives() {
    let rgb = Array4::from_shape_fn([2, 3, 4, 5], |(n, c, h, w)| ((n * 131 + c * 71 + h * 37 + w * 53) % 256) as u8);
    let normalized = Array4::from_shape_fn([2, 3, 4, 5], |at| (f32::from(rgb[at]) - MEAN[at.1]) / STD[at.1]);
    let weights = "<float[1,3,2,2] w = {1, -2, 3, 0.5, 2, 1, -1, 0, 0.25, 4, -3, 1}, float[3,1,1] k = {1, 2, 4}>";
    // The nodes that are left of `uint8,nhwc,bgr` are the Cast, the Conv, and what the padding or the layout needs.
    for (shape, body, nodes) in [
        ("N,3,H,W", "y = Conv(x, w)", 3),
        ("N,3,H,W", "y = Conv <pads = [1, 1, 1, 1]> (x, w)", 4),
        ("N,C,H,W", "y = Conv <pads = [1, 1, 1, 1]> (x, w)", 4),
        ("N,H,W,3", "t = Transpose <perm = [0, 3, 1, 2]> (x)  y = Conv <pads = [1, 1, 1, 1]> (t, w)", 4),
        ("N,H,W,3", "t = Transpose <perm = [0, 3, 1, 2]> (x)  y = Conv(t, w)", 3),
        ("N,H,W,C", "t = Transpose <perm = [0, 3, 1, 2]> (x)  y = Conv(t, w)", 3),
        ("N,3,H,W", "s = Sub(x, k)  d = Div(s, k)  y = Conv <pads = [1, 1, 1, 1]> (d, w)", 4),
    ] {
        let original = model(&format!("g (float[{shape}] x) => (float[N,1,?,?] y) {weights} {{ {body} }}"));
        let order = |is_last: bool| if is_last { Ix4(0, 2, 3, 1) } else { Ix4(0, 1, 2, 3) };
        let expected = Tensor::from_array(&normalized.view().permuted_axes(order(shape.starts_with("N,H"))));
        let want = run(&original, &feed(expected));
        for format in ["uint8,nhwc,bgr", "uint8,nchw,bgr", "uint8,nhwc", "float32,nchw,rgb"] {
            let mut edited = original.clone();
            convert::take_image(&mut edited, "x", &image(format)).unwrap();
            let mut raw = rgb.view();
            if format.ends_with("bgr") {
                raw.invert_axis(Axis(1));
            }
            let raw = raw.permuted_axes(order(format.contains("nhwc")));
            let is_float = format.starts_with("float");
            let inputs =
                feed(if is_float { Tensor::from_array(&raw.mapv(f32::from)) } else { Tensor::from_array(&raw) });
            assert_close(&run(&edited, &inputs)["y"], &want["y"]);
            passes::optimize(&mut edited, &Options::default()).unwrap();
            assert_close(&run(&edited, &inputs)["y"], &want["y"]);
            if format == "uint8,nhwc,bgr" {
                assert_eq!(Census::of(&edited).nodes, nodes, "{}", graphwright::text::print(&edited));
            }
        }
    }
}

#[test]
fn the_first_convolution_tells_how_many_channels_an_open_axis_has() {
    let graph = "g (float[N,C,H,W] x) => (float[N,1,H,W] y) <float[1,4,1,1] w = {1, 2, 3, 4}> { y = Conv(x, w) }";
    let mut edited = model(graph);
    convert::take_image(&mut edited, "x", &"uint8,nhwc,bgr".parse().unwrap()).unwrap();
    let pixel = Tensor::new(&[1, 1, 1, 4], vec![1u8, 0, 0, 10]).unwrap();
    assert_eq!(run(&edited, &feed(pixel))["y"].to_f64s().unwrap(), [43.0]);
    assert_contains(&convert::take_image(&mut model(graph), "x", &image("nhwc")).unwrap_err().to_string(), "are 4");
}

#[test]
fn a_float16_model_is_normalized_in_float32() {
    let mut model = model("g (float16[3,1,1] x) => (float16[3,1,1] y) { y = Identity(x) }");
    let mut image: ImageInput = "uint16,nhwc".parse().unwrap();
    (image.mean, image.std) = (vec![65_530.0], vec![2.0]);
    convert::take_image(&mut model, "x", &image).unwrap();
    let outputs = run(&model, &feed(Tensor::new(&[1, 1, 3], vec![65_535u16, 65_530, 65_529]).unwrap()));
    assert_eq!(outputs["y"].to_f64s().unwrap(), [2.5, 0.0, -0.5]);
}

#[test]
fn what_is_no_image_is_refused() {
    for (declared, input, format, cause) in [
        ("float[N,3,8,8]", "xx", "uint8", "did you mean `x`?"),
        ("float[N,784]", "x", "uint8", "it declares float[N,784]"),
        ("float[N,1,8,8]", "x", "uint8", "--mean has 3 numbers, but the channels (axis 1) are 1"),
        ("float[N,1,8,8]", "x", "bgr", "needs 3 or 4 channels"),
        ("float[N,28,28]", "x", "nhwc", "--denote x@AXIS=DATA_CHANNEL"),
        ("int64[N,3,8,8]", "x", "uint8", "it is int64"),
    ] {
        let mut model = model(&format!("g ({declared} x) => ({declared} y) {{ y = Neg(x) }}"));
        assert_contains(&convert::take_image(&mut model, input, &image(format)).unwrap_err().to_string(), cause);
    }
    assert_contains(&"uint8,hwcn".parse::<ImageInput>().unwrap_err().to_string(), "nhwc or nchw");
    assert_contains(&"nhwc,nchw".parse::<ImageInput>().unwrap_err().to_string(), "two layouts");
}
