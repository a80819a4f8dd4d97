use super::*;

fn line(values: &[f32]) -> Tensor {
    float(&[1, 1, values.len()], values)
}

fn pool(name: &str, kernel: i64, stride: i64) -> Operator {
    Operator::new(name).with("kernel_shape", vec![kernel]).with("strides", vec![stride])
}

#[test]
fn an_odd_pad_goes_where_auto_pad_says() {
    let conv =
        |mode: &str| run(Operator::new("Conv").with("auto_pad", mode), 11, &[line(&[1.0, 2.0]), line(&[10.0, 1.0])]);
    assert_eq!(conv("SAME_UPPER").unwrap(), line(&[12.0, 20.0]));
    assert_eq!(conv("SAME_LOWER").unwrap(), line(&[1.0, 12.0]));
}

#[test]
fn transposed_windows_overlap() {
    let op = Operator::new("ConvTranspose").with("strides", vec![2i64]);
    assert_eq!(
        run(op, 11, &[line(&[1.0, 2.0]), line(&[1.0, 10.0, 100.0])]).unwrap(),
        line(&[1.0, 10.0, 102.0, 20.0, 200.0])
    );
}

#[test]
fn a_window_that_starts_in_the_padding_is_dropped() {
    let op = pool("MaxPool", 2, 2).with("pads", vec![1i64, 1]).with("ceil_mode", true);
    let outputs = run_all(op, 12, &[line(&[-1.0, -2.0, -3.0])], 2).unwrap();
    assert_eq!((&outputs[0], outputs[1].to_i64s().unwrap()), (&line(&[-1.0, -2.0]), vec![0, 1]));
}

#[test]
fn disputed_sizes_are_not_claimed() {
    let dilated = pool("MaxPool", 2, 1).with("dilations", vec![2i64]).with("auto_pad", "SAME_UPPER");
    for op in [dilated, pool("MaxPool", 6, 2)] {
        assert_eq!(infer(op.clone(), &[line(&[0.0; 5]).into()]).static_shape(), None);
        assert!(run(op, 19, &[line(&[0.0; 5])]).is_err());
    }
}

#[test]
fn sizes_stay_symbolic_through_windows_and_scales() {
    let n = Dim::named("n").min_with(&1000.into()) + 1;
    let x = shaped(Some(DType::F32), [Dim::ONE, Dim::ONE, &n * 2]);
    let halved = infer(pool("AveragePool", 3, 2).with("pads", vec![1i64, 1]), std::slice::from_ref(&x));
    assert_eq!(halved.shape.unwrap()[2], n);
    let scaled = infer("Resize", &[x, float(&[0], &[]).into(), float(&[3], &[1.0, 1.0, 1.5]).into()]);
    assert_eq!(scaled.shape.unwrap()[2], n * 3);
}

#[test]
fn resize_centers_its_pixels_from_opset_11() {
    let (op, x, scales) =
        (Operator::new("Resize").with("mode", "linear"), float(&[2], &[0.0, 4.0]), float(&[1], &[2.0]));
    assert_near(&run(op.clone(), 10, &[x.clone(), scales.clone()]).unwrap(), &[4], &[0.0, 2.0, 4.0, 4.0]);
    assert_near(&run(op, 11, &[x, float(&[0], &[]), scales]).unwrap(), &[4], &[0.0, 1.0, 3.0, 4.0]);
}
