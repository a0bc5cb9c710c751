//! Taking samples so that the machine's drift falls on all contenders alike.

use std::{
    hash::{BuildHasher, RandomState},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

/// Does one round of some work, and returns its figure.
pub type Contender<'a> = &'a dyn Fn() -> Result<f64>;

#[derive(Clone, Copy)]
pub struct Sampler {
    rounds: usize,
}

impl Sampler {
    pub fn new(rounds: usize) -> Self {
        Self { rounds }
    }

    pub fn medians<const N: usize>(self, contenders: [Contender; N]) -> Result<[f64; N]> {
        Ok(self.samples(contenders)?.map(median))
    }

    /// For a change to an XDP hook, which waits for one grace period of the kernel's or for two. Either is
    /// as likely, so a median would be a toss of a coin, and a mean needs more rounds.
    pub fn means<const N: usize>(self, contenders: [Contender; N]) -> Result<[f64; N]> {
        let samples = Self::new(4 * self.rounds).samples(contenders)?;
        Ok(samples.map(|samples| samples.iter().sum::<f64>() / samples.len() as f64))
    }

    /// The contenders take turns at going first, and the first round is discarded.
    fn samples<const N: usize>(self, contenders: [Contender; N]) -> Result<[Vec<f64>; N]> {
        let mut samples = [const { Vec::new() }; N];
        for round in 0..=self.rounds {
            for turn in (0..N).map(|place| (place + round) % N) {
                let sample = contenders[turn]()?;
                if round > 0 {
                    samples[turn].push(sample);
                }
            }
        }
        Ok(samples)
    }
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) / 2].midpoint(samples[samples.len() / 2])
}

/// Times `work`, after a pause in which the kernel and the daemon finish with the set-up.
pub fn milliseconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    // The pause varies, so that no contender starts at a fixed distance from the kernel's tick.
    let phase = RandomState::new().hash_one(()) % 20_000;
    thread::sleep(Duration::from_micros(100_000 + phase));
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// Polls often enough to end a measurement.
pub fn wait_until(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !done()? {
        anyhow::ensure!(Instant::now() < deadline, "timed out waiting until {what}");
        thread::sleep(Duration::from_micros(50));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn the_median_of_an_even_count_is_between_the_middle_two() {
        assert_eq!(median(vec![9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(vec![9.0, 1.0, 4.0, 2.0]), 3.0);
    }

    #[test]
    fn contenders_alternate_and_the_first_round_does_not_count() {
        let order = RefCell::new(String::new());
        let take_turn = |name| {
            order.borrow_mut().push(name);
            Ok(order.borrow().len() as f64)
        };
        let medians = Sampler::new(2).medians([&|| take_turn('a'), &|| take_turn('b')]);
        assert_eq!(*order.borrow(), "abbaab");
        assert_eq!(medians.unwrap(), [4.5, 4.5]);
    }
}
