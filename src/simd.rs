//! One interface to SIMD vectors of f32 and of f64, for translated machines and for densities.

use fearless_simd::{Simd, SimdElement, prelude::*};
use std::marker::PhantomData;
use std::ops::Neg;

/// A real number in each lane.
pub type Reals<R, S> = <R as Real>::Vector<S>;
/// A 32-bit word in each lane. Beside f64 the lanes are 64 bits wide, so that one mask fits both.
pub type Words<R, S> = <R as Real>::Words<S>;
/// A truth value in each lane.
pub type Mask<R, S> = <R as Real>::Truths<S>;
type Word<R> = <R as SimdFloatElement>::Bits;

/// f32 or f64.
pub trait Real: SimdFloatElement + SimdElement + Neg<Output = Self> + Send + Sync + 'static {
    type Vector<S: Simd>: SimdFloat<S, Element = Self, Mask = Self::Truths<S>>;
    type Words<S: Simd>: SimdInt<S, Element = Word<Self>, Mask = Self::Truths<S>>;
    type Truths<S: Simd>: SimdMask<S> + Select<Self::Vector<S>> + Select<Self::Words<S>>;

    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
    fn widen(word: u32) -> Word<Self>;
    fn narrow(word: Word<Self>) -> u32;
    /// Exact for words below 2³¹, as `to_words` is.
    fn from_words<S: Simd>(words: Words<Self, S>) -> Self::Vector<S>;
    fn to_words<S: Simd>(reals: Self::Vector<S>) -> Words<Self, S>;
    fn erfc<S: Simd>(x: Self::Vector<S>) -> Self::Vector<S>;
    fn exp<S: Simd>(x: Self::Vector<S>) -> Self::Vector<S>;
    fn expm1<S: Simd>(x: Self::Vector<S>) -> Self::Vector<S>;
    fn log<S: Simd>(x: Self::Vector<S>) -> Self::Vector<S>;
    fn log1p<S: Simd>(x: Self::Vector<S>) -> Self::Vector<S>;
    fn sin<S: Simd>(x: Self::Vector<S>) -> Self::Vector<S>;
    fn cos<S: Simd>(x: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! real {
    ($real:ty, $reals:ident, $words:ident, $signed:ident, $mask:ident, $math:ident) => {
        impl Real for $real {
            type Vector<S: Simd> = S::$reals;
            type Words<S: Simd> = S::$words;
            type Truths<S: Simd> = S::$mask;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn widen(word: u32) -> Word<Self> {
                word.into()
            }
            #[inline(always)]
            fn narrow(word: Word<Self>) -> u32 {
                word as _
            }
            #[inline(always)]
            fn from_words<S: Simd>(words: Words<Self, S>) -> S::$reals {
                words.bitcast::<S::$signed>().to_float()
            }
            #[inline(always)]
            fn to_words<S: Simd>(reals: S::$reals) -> Words<Self, S> {
                reals.to_int::<S::$signed>().bitcast()
            }
            real!(@math $reals, $math, u15::erfc, u10::exp, u10::expm1, u35::log, u10::log1p, u35::sin, u35::cos);
        }
    };
    (@math $reals:ident, $math:ident, $($accuracy:ident::$name:ident),*) => {$(
        #[inline(always)]
        fn $name<S: Simd>(x: S::$reals) -> S::$reals {
            elem_simd_math::$math::$accuracy::$name(x.token(), x)
        }
    )*};
}

real!(f32, f32s, u32s, i32s, mask32s, f32x);
real!(f64, f64s, u64s, i64s, mask64s, f64x);

/// Makes and combines vectors of one precision on one instruction set.
#[derive(Clone, Copy)]
pub struct Lanes<R, S> {
    pub simd: S,
    precision: PhantomData<R>,
}

impl<R: Real, S: Simd> Lanes<R, S> {
    pub const COUNT: usize = <Reals<R, S> as SimdBase<S>>::LEN;

    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { simd, precision: PhantomData }
    }

    #[inline(always)]
    pub fn real(self, value: R) -> Reals<R, S> {
        SimdBase::splat(self.simd, value)
    }

    #[inline(always)]
    pub fn number(self, value: f64) -> Reals<R, S> {
        self.real(R::from_f64(value))
    }

    #[inline(always)]
    pub fn word(self, value: u32) -> Words<R, S> {
        SimdBase::splat(self.simd, R::widen(value))
    }

    #[inline(always)]
    pub fn truth(self, value: bool) -> Mask<R, S> {
        SimdMask::splat(self.simd, value)
    }

    /// Drops what overflowed 32 bits.
    #[inline(always)]
    pub fn wrap(self, words: Words<R, S>) -> Words<R, S> {
        words & self.word(u32::MAX)
    }

    /// `table[index]` in the lanes of `mask`.
    #[inline(always)]
    pub fn gather(self, table: &[R], index: Words<R, S>, mask: Mask<R, S>) -> Reals<R, S> {
        let (index, last) = (mask.select(index, self.word(0)).to_array(), table.len() - 1);
        let mut gathered = self.number(0.0).to_array();
        for (value, &index) in gathered.as_mut().iter_mut().zip(index.as_ref()) {
            *value = table[(R::narrow(index) as usize).min(last)];
        }
        SimdBase::load_array(self.simd, gathered)
    }
}

/// The lanes in this machine's widest vector.
pub fn lane_count<R: Real>() -> usize {
    fn count<R: Real, S: Simd>(_: S) -> usize {
        Lanes::<R, S>::COUNT
    }
    fearless_simd::dispatch!(fearless_simd::Level::new(), simd => count::<R, _>(simd))
}

/// The positions of the ones in `bits`, lowest first.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}
