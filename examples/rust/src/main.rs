//! Fits a causal forest. With rtree installed: `cargo run`.

mod rtree;

use rtree::{Data, Forest, Matrix};

fn main() -> rtree::Result<()> {
    let mut state = 1u64;
    let mut uniform = move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 11) as f64 / (1u64 << 53) as f64
    };
    // The effect is 2 where the first column is above 0.5, and 0 elsewhere.
    let x: Vec<f64> = (0..2000 * 3).map(|_| uniform()).collect();
    let (mut treatment, mut outcome) = (Vec::new(), Vec::new());
    for row in x.chunks(3) {
        let treated = uniform() < 0.3 + 0.4 * row[1];
        treatment.push(if treated { 1.0 } else { 0.0 });
        outcome.push(row[1] + uniform() + if treated && row[0] > 0.5 { 2.0 } else { 0.0 });
    }

    let mut data = Data::new(Matrix::new(&x, 3))?;
    data.set("outcome", &outcome)?;
    if let Err(error) = Forest::fit(&data, "causal") {
        println!("refused with status {}: {}", error.status, error.message);
    }
    data.set("treatment", &treatment)?;
    let forest = Forest::fit(&data, "causal")?;

    let (average, error) = forest.average_effect(&data)?[0];
    println!("average effect: {average:.3} (standard error {error:.3})");
    for first in [0.2, 0.8] {
        let (effect, error) = forest.predict(&Matrix::new(&[first, 0.5, 0.5], 3))?[0];
        println!("effect at {first}: {effect:.3} (standard error {error:.3})");
    }
    Ok(())
}
