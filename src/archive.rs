//! A run's state on its way to or from a checkpoint. Each type lists its fields once, for both ways.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, BufWriter, Write};

pub(crate) enum Archive<'a> {
    Writing(BufWriter<&'a mut dyn Write>),
    /// What is left to read.
    Reading(&'a [u8]),
}

/// Keeps the cause of a failed write, which postcard would drop.
struct Sink<'a, 'b> {
    out: &'a mut BufWriter<&'b mut dyn Write>,
    failure: &'a mut Option<io::Error>,
}

impl postcard::ser_flavors::Flavor for Sink<'_, '_> {
    type Output = ();

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.out.write_all(bytes).map_err(|cause| {
            *self.failure = Some(cause);
            postcard::Error::SerializeBufferFull
        })
    }

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Writes one item, as `postcard` reads it.
pub(crate) fn put(out: &mut BufWriter<&mut dyn Write>, item: &impl Serialize) -> io::Result<()> {
    let mut failure = None;
    let written = postcard::serialize_with_flavor(item, Sink { out, failure: &mut failure });
    written.map_err(|cause| failure.unwrap_or_else(|| io::Error::other(cause)))
}

impl Archive<'_> {
    /// Writes the item, or replaces it with the one that was written.
    pub fn item<T: Serialize + DeserializeOwned>(&mut self, item: &mut T) -> io::Result<()> {
        match self {
            Self::Writing(out) => put(out, item),
            Self::Reading(rest) => {
                (*item, *rest) = postcard::take_from_bytes(rest).map_err(io::Error::other)?;
                Ok(())
            }
        }
    }
}

/// Exchanges each place with an archive, in order. Any change to such a list is a change of format.
macro_rules! exchange {
    ($archive:ident: $($place:expr),*) => {
        Ok::<(), std::io::Error>(())$(.and_then(|()| $archive.item(&mut $place)))*
    };
}
pub(crate) use exchange;

/// The error for a checkpoint that passed its checksum and still cannot be read.
pub(crate) fn misread(cause: io::Error) -> crate::Error {
    crate::Error::Input(format!("the checkpoint does not fit this version of manychain ({cause})"))
}
