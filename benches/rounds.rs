//! Contenders take turns, in rotating order, and each figure is a median of the rounds.

pub fn take_turns<const N: usize>(rounds: usize, measure: impl Fn(usize) -> f64) -> Vec<[f64; N]> {
    let round = |first| {
        let mut figures = [0.0; N];
        (first..first + N).for_each(|turn| figures[turn % N] = measure(turn % N));
        figures
    };
    (0..rounds).map(round).collect()
}

pub fn quartiles(figures: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| figures[figures.len() * quarter / 4])
}

pub fn medians<const N: usize>(rounds: usize, measure: impl Fn(usize) -> f64) -> [f64; N] {
    let rounds = take_turns::<N>(rounds, measure);
    std::array::from_fn(|index| quartiles(rounds.iter().map(|round| round[index]))[1])
}
