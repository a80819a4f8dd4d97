use super::{check, check_with, random};
use crate::tensor::{DType, Tensor};

#[test]
fn a_network_stays_channels_last() {
    let kernels = check(
        "g (float[N,3,21,19] x, float[16,3,3,3] w1, float[16] wb, float[16,16,3,3] w2, float[16,1,3,3] w3,
            float[5,16,1,1] w4) => (float[N,5,1,1] y) {
            a = Conv<strides = [2,2], pads = [1,1,1,1]>(x, w1, wb)
            b = Relu(a)
            c = MaxPool<kernel_shape = [3,3], pads = [1,1,1,1]>(b)
            d = Conv<pads = [1,1,1,1]>(c, w2)
            e = Add(c, d)
            f = HardSwish(e)
            h = Conv<group = 16, auto_pad = \"SAME_LOWER\", strides = [2,2]>(f, w3, wb)
            i = Conv(h, w4)
            y = GlobalAveragePool(i)
        }",
    );
    assert!(kernels[2].starts_with("winograd"), "{kernels:?}");
    assert_eq!(
        [&kernels[..2], &kernels[3..]].concat(),
        ["direct conv", "pool", "depthwise conv", "pointwise conv", "reduce"]
    );
}

#[test]
fn light_layers_on_large_images_form_a_chain() {
    let kernels = check(
        "g (float[1,2,64,64] x, float[32,2,1,1] w1, float[32,1,3,1] w2, float[2,32,1,1] w3) => (float[1,2,32,32] y) {
            a = Conv(x, w1)
            b = Relu(a)
            c = Conv<group = 32, pads = [1,0,1,0]>(b, w2)
            d = Conv(c, w3)
            e = Add(d, x)
            y = MaxPool<kernel_shape = [2,2], strides = [2,2]>(e)
        }",
    );
    assert_eq!(kernels.into_iter().filter(|kernel| *kernel != "copy").collect::<Vec<_>>(), ["conv chain", "pool"]);
}

#[test]
fn a_fused_conv_adds_before_its_activation_and_not_after() {
    let kernels = check(
        "g (float[2,9,5,6] x, float[7,9,2,3] w, float[7] b, float[2,7,4,4] z) => (float[2,7,4,4] y) {
            a = com.microsoft.FusedConv<activation = \"LeakyRelu\", activation_params = [0.1]>(x, w, b, z)
            y = Add(a, z)
        }",
    );
    assert!(kernels.contains(&"direct conv") && kernels.contains(&"arithmetic"), "{kernels:?}");
}

#[test]
fn signals_are_images_of_one_row() {
    let kernels = check(
        "g (float[N,6,23] x, float[8,3,3] w1, float[8,5,6] w2, float[5] wb) => (float[N,5,M] y) {
            a = Conv<group = 2, dilations = [2], pads = [3,1]>(x, w1)
            b = ConvTranspose<strides = [3], pads = [2,1], output_padding = [1]>(a, w2, wb)
            c = Tanh(b)
            y = AveragePool<kernel_shape = [4], strides = [3], pads = [1,2], count_include_pad = 1, ceil_mode = 1>(c)
        }",
    );
    assert_eq!(kernels[1..4], ["direct conv", "transposed conv", "pool"]);
}

#[test]
fn each_way_to_size_a_transposed_convolution_agrees() {
    for sizing in ["pads = [1,0,0,2]", "auto_pad = \"SAME_UPPER\"", "auto_pad = \"SAME_LOWER\"", "output_shape = [8,9]"]
    {
        let kernels = check(&format!(
            "g (float[2,4,4,3] x, float[4,3,3,4] w) => (float[2,6,H,W] y) {{
                y = ConvTranspose<group = 2, strides = [2,3], {sizing}>(x, w)
            }}"
        ));
        assert!(kernels.contains(&"transposed conv"), "{kernels:?}");
    }
}

#[test]
fn shared_weights_are_packed_for_each_use() {
    check(
        "g (float[1,16,12,12] x, float[16,16,3,3] w) => (float[1,16,10,10] a, float[1,16,5,5] b, float[1,16,14,14] c) {
            a = Conv(x, w)
            b = Conv<strides = [2,2]>(x, w)
            c = ConvTranspose(x, w)
        }",
    );
}

#[test]
fn averages_count_the_padding_as_asked() {
    for (include, ceil) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let kernels = check(&format!(
            "g (float[2,5,8,7] x) => (float[2,5,H,W] y) {{
                y = AveragePool<kernel_shape = [3,4], strides = [2,3], pads = [1,2,0,1], count_include_pad = {include},
                    ceil_mode = {ceil}>(x)
            }}"
        ));
        assert!(kernels.contains(&"pool"), "{kernels:?}");
    }
}

#[test]
fn what_the_kernels_cannot_take_is_evaluated() {
    for graph in [
        "g (float[1,2,5,5] x, float[3,2,2,2] varying) => (float[1,3,4,4] y) { y = Conv(x, varying) }",
        "g (float[1,2,3,3,3,3] x, float[3,2,2,2,2,2] w) => (float[1,3,2,2,2,2] y) { y = Conv(x, w) }",
        "g (float[1,2,3] x, float[3,2,2] w) => (float[1,3,3] y) {
            y = Conv<dilations = [1000000000], pads = [1000000000,0]>(x, w)
        }",
        "g (float[1,2,4] x) => (float[1,2,3] y, int64[1,2,3] i) { y, i = MaxPool<kernel_shape = [2]>(x) }",
    ] {
        let kernels = check(graph);
        assert!(kernels.iter().all(|kernel| !kernel.contains("conv") && *kernel != "pool"), "{kernels:?}");
    }
}

#[test]
fn an_infinity_stays_in_its_windows_where_winograd_is_chosen() {
    let graph = "g (float[1,26,26,16] image, float[16,16,3,3] w) => (float[1,16,24,24] y) {
        x = Transpose<perm = [0,3,1,2]>(image)
        sums = Conv(x, w)
        y = Tanh(sums)
    }";
    for (name, shape) in [("image", [1, 26, 26, 16]), ("w", [16, 16, 3, 3])] {
        let mut elements = random(DType::F32, &shape, 0).to_f64s().unwrap();
        elements[1000] = f64::INFINITY;
        let kernels = check_with(graph, &[(name, Tensor::from_f64s(DType::F32, &shape, &elements).unwrap())]);
        assert!(kernels[0].starts_with("winograd"), "{kernels:?}");
    }
}

#[test]
fn volumes_are_convolved_as_stacks_of_images() {
    for (op, weights, attributes) in [
        ("Conv", "8,6,3,3,3", "pads = [1,1,1,1,1,1]"),
        ("Conv", "8,6,1,2,1", "strides = [2,1,2]"),
        ("Conv", "8,3,3,1,2", "group = 2, strides = [3,1,1], dilations = [2,1,1], pads = [4,0,1,2,1,0]"),
        ("Conv", "6,1,2,3,3", "group = 6, auto_pad = \"SAME_LOWER\""),
        ("ConvTranspose", "6,4,2,2,2", "strides = [2,2,2]"),
        ("ConvTranspose", "6,2,3,2,1", "group = 3, strides = [3,1,2], dilations = [2,1,1], pads = [2,0,0,1,1,0]"),
        ("ConvTranspose", "6,2,1,1,1", "strides = [2,1,1], output_padding = [1,0,0]"),
    ] {
        let kernels = check(&format!(
            "g (float[2,6,5,4,7] x, float[{weights}] w) => (float[] y) {{
                a = {op}<{attributes}>(x, w)  y = Relu(a)
            }}"
        ));
        assert!(!kernels.contains(&"evaluator") && !kernels.contains(&"activation"), "{attributes}: {kernels:?}");
    }
}

#[test]
fn volumes_are_pooled_within_and_across_their_slices() {
    for pool in ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1, ceil_mode = 1,"] {
        let kernels = check(&format!(
            "g (float[2,3,6,5,7] x) => (float[] y) {{
                y = {pool} kernel_shape = [3,2,4], strides = [2,1,3], pads = [1,0,2,2,1,0]>(x)
            }}"
        ));
        assert_eq!(kernels, ["copy", "pool", "pool", "copy"]);
    }
}

#[test]
fn normalizations_of_groups_keep_the_channels_last() {
    for norm in [
        "n = InstanceNormalization(a, ws, wb)",
        "n = GroupNormalization<num_groups = 4>(a, ws, wb)",
        "to = Constant<value_ints = [0,4,-1]>()  back = Shape(a)  r = Reshape(a, to)
            i = InstanceNormalization(r, wg, wg)  n = Reshape(i, back)",
    ] {
        let kernels = check(&format!(
            "g (float[2,3,6,5] x, float[12,3,1,1] w, float[12] ws, float[12] wb, float[4] wg) => (float[] y) {{
                a = Conv(x, w)  {norm}  b = Relu(n)  y = GlobalAveragePool(b)
            }}"
        ));
        assert_eq!(kernels, ["pointwise conv", "group norm", "reduce"]);
    }
    let planar = "g (float16[2,3,50] x, float16[3] s) => (float16[] y) { y = InstanceNormalization(x, s, s) }";
    assert!(check(planar).contains(&"group norm"));
}
