//! Times small graphs on one thread: node by node, fused, and by ONNX Runtime at its best.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use criterion::Criterion;
use graphwright::check::{Engine, InputOptions, Session, SessionOptions, generate_inputs};
use graphwright::exec::{self, Plan};
use graphwright::ir::Model;
use graphwright::passes::{Level, Options, optimize};

fn contenders(model: &Model) -> graphwright::Result<Vec<(&'static str, Box<dyn Session>)>> {
    let one_thread = exec::Options::default().with_threads(1);
    let mut fused = model.clone();
    optimize(&mut fused, &Options::at(Level::Extended))?;
    let mut best = SessionOptions::default();
    (best.threads, best.engine_level) = (Some(1), Level::All);
    Ok(vec![
        ("unfused", Box::new(Plan::new(model, &one_thread.clone().with_fuse(false))?)),
        ("fused", Box::new(Plan::new(&fused, &one_thread)?)),
        ("onnxruntime", Engine::Ort.load(model, &best)?),
        #[cfg(feature = "tract")]
        ("tract", Engine::Tract.load(model, &best)?),
    ])
}

/// Takes names and graphs. Every input but the first becomes a weight, and the output is `y`.
/// A contender may differ from ONNX Runtime by this share of the largest output.
pub fn compare(patterns: &[(&str, &str)], slack: f64) -> graphwright::Result<()> {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(10)
        .configure_from_args();
    for &(name, graph) in patterns {
        let mut model = graphwright::text::parse(&format!(
            r#"<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]> g {graph}"#
        ))?;
        let mut inputs = generate_inputs(&model, &InputOptions::default())?;
        let weights: Vec<_> = model.required_inputs().skip(1).map(|input| input.value()).collect();
        for (weight, tensor) in weights.into_iter().zip(inputs.split_off(1).into_values()) {
            model.set_initializer(weight, tensor);
        }
        model.freeze_defaults();

        let expected = Engine::Ort.load(&model, &SessionOptions::default())?.run(&inputs)?["y"].to_f64s()?;
        let tolerance = expected.iter().fold(1e-3, |tolerance: f64, y| tolerance.max(slack * y.abs()));
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(criterion::SamplingMode::Flat);
        for (contender, mut session) in contenders(&model)? {
            let answers = session.run(&inputs)?["y"].to_f64s()?;
            assert!(
                answers.iter().zip(&expected).all(|(a, b)| (a - b).abs() < tolerance),
                "{contender} computes something else"
            );
            group.bench_function(contender, |bencher| {
                bencher.iter_custom(|runs| {
                    let (runs, start) = (NonZeroUsize::new(runs as usize).unwrap_or(NonZeroUsize::MIN), Instant::now());
                    session.repeat(&inputs, runs).expect("it ran before");
                    start.elapsed()
                });
            });
        }
    }
    criterion.final_summary();
    Ok(())
}
