fn main() {
    let a: Vec<String> = std::env::args().skip(1).collect();
    for p in a.chunks(2) {
        let t = std::time::Instant::now();
        let r = graphwright::load_with_warnings(&p[0]).and_then(|l| {
            for w in &l.warnings {
                eprintln!("warn {}: {w}", p[0]);
            }
            let t1 = t.elapsed();
            let s = graphwright::save(&l.model, &p[1]);
            if a.len() == 2 {
                eprintln!("load {t1:?} total {:?} {s:?}", t.elapsed());
            }
            s
        });
        if let Err(e) = r {
            eprintln!("error {e}");
        }
    }
}
