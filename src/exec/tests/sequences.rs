//! Recurrent operators and Fourier transforms.

use proptest::prelude::*;

use super::*;

proptest! {
    #![proptest_config(ProptestConfig::with_cases(40))]

    #[test]
    fn recurrences_match_the_evaluator(
        (op, gates, option) in prop::sample::select(vec![("RNN", 1, ""), ("GRU", 3, ", linear_before_reset = 1"), ("LSTM", 4, ", input_forget = 1")]),
        direction in prop::sample::select(vec!["forward", "reverse", "bidirectional"]),
        hidden in 1..20usize,
        [has_option, clips, batch_first, has_lengths, is_constant]: [bool; 5],
    ) {
        let (ways, rows, w) = (1 + usize::from(direction == "bidirectional"), gates * hidden, if is_constant { "w" } else { "v" });
        let (x, state) = if batch_first { ("3,4,5", format!("3,{ways},{hidden}")) } else { ("4,3,5", format!("{ways},3,{hidden}")) };
        let attributes = format!(
            r#"hidden_size = {hidden}, direction = "{direction}", layout = {}{}{}"#,
            u8::from(batch_first), if has_option { option } else { "" }, if clips { ", clip = 0.7" } else { "" }
        );
        let (cell, more) = if op == "LSTM" { (", c", ", h0, wp") } else { ("", "") };
        let kernels = check(&format!(
            "g (float[{x}] x, float[{ways},{rows},5] {w}, float[{ways},{rows},{hidden}] {w}r, float[{ways},{}] wb, float[{state}] h0, float[{ways},{}] wp)
                => (y, h{cell}) <int32[3] lengths = {{4, 0, 2}}> {{ y, h{cell} = {op} <{attributes}> (x, {w}, {w}r, wb, {}, h0{more}) }}",
            2 * rows, 3 * hidden, if has_lengths { "lengths" } else { "" }
        ));
        prop_assert_eq!(kernels.into_iter().filter(|&kernel| kernel != "copy").collect::<Vec<_>>(), [op.to_lowercase()]);
    }
}

#[test]
fn a_recurrence_takes_any_activation_and_8_bit_weights() {
    let kernels = check(
        r#"g (float[4,2,3] x, float[1,20,3] w, float[1,20,5] wr, int8[1,3,8] wq, uint8[1,2,8] wqr, int8[1,8] wz, uint8[1] wrz) => (y, z)
            <float[1,8] each = {0.01, 0.02, 0.01, 0.005, 0.01, 0.02, 0.01, 0.005}, float[1] one = {0.004}> {
            y = LSTM <hidden_size = 5, activations = ["HardSigmoid", "Relu", "Softsign"], activation_alpha = [0.2], activation_beta = [0.5]> (x, w, wr)
            z = com.microsoft.DynamicQuantizeLSTM <hidden_size = 2> (x, wq, wqr, , , , , , each, wz, one, wrz) }"#,
    );
    assert_eq!(kernels, ["lstm", "int8 lstm"]);
}

#[test]
fn transforms_match_the_evaluator() {
    let calls = [
        "DFT(x, long, first)",
        "DFT <inverse = 1> (x, short)",
        "DFT <onesided = 1> (real, long)",
        "DFT <inverse = 1, onesided = 1> (x)",
        "STFT(signal, hop, window)",
        "STFT <onesided = 0> (signal, hop, , long)",
    ];
    for call in calls {
        let kernels = check(&format!(
            "g (float[2,6,5,2] x, float[3,20,1] real, float[2,90,1] signal, float[10] window) => (y)
                <int64 long = {{37}}, int64 short = {{3}}, int64 first = {{1}}, int64 hop = {{4}}> {{ y = {call} }}"
        ));
        assert!(kernels[0] == "fft" && !kernels.contains(&"evaluator"), "{call}: {kernels:?}");
    }
}

#[test]
fn padding_stays_out_of_the_scale_of_a_quantized_recurrence() {
    let graph = "g (float[3,1,2] x, int8[1,2,4] w, int8[1,1,4] wr) => (y) <int32[1] len = {1}, float[1] s = {0.01}, int8[1] z = {0}> {
        y = com.microsoft.DynamicQuantizeLSTM <hidden_size = 1> (x, w, wr, , len, , , , s, z, s, z) }";
    let padded = |padding: f32| Tensor::new(&[3, 1, 2], [[0.3, -0.6], [padding; 2], [padding; 2]].concat()).unwrap();
    assert_eq!(check_with(graph, &[("x", padded(1000.0))]), ["int8 lstm"]);
    let (model, mut feed) = (model(graph), feed(&model(graph), 1, 1));
    let [plain, loud] = [0.0, 1000.0].map(|padding| {
        feed["x"] = padded(padding);
        interpret(&model, &feed)
    });
    assert_eq!(plain, loud);
}

#[test]
fn a_recurrence_over_no_steps_gives_zeros() {
    let model = model(
        "g (float[0,1,3] x, float[1,8,3] w, float[1,8,2] r, float[1,1,2] h0) => (y, h) {
        y, h = LSTM <hidden_size = 2> (x, w, r, , , h0) }",
    );
    let outputs = Plan::new(&model, &Options::default()).unwrap().run(&feed(&model, 1, 1)).unwrap();
    assert_eq!((outputs["y"].shape(), outputs["h"].to_f64s().unwrap()), (&[0, 1, 1, 2][..], vec![0.0; 2]));
}
