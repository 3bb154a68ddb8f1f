//! The form of typed records in Kafka, which the address chooses.

use serde::{Serialize, de::DeserializeOwned};

#[cfg(feature = "avro")]
use crate::connectors::kafka::Avro;
use crate::{
    Error, Result, RuntimeContext,
    connectors::kafka::{Decoder, Encoder, Json, PayloadError, Slot, split_option},
};

#[derive(Clone)]
pub(super) enum Typed {
    Json(Json),
    #[cfg(feature = "avro")]
    Avro(Box<Avro>),
}

macro_rules! either {
    ($typed:expr, $own:ident => $call:expr) => {
        match $typed {
            Typed::Json($own) => $call,
            #[cfg(feature = "avro")]
            Typed::Avro(boxed) => {
                let $own = &mut **boxed;
                $call
            }
        }
    };
}

impl Typed {
    /// Avro if a Kafka address has the option `registry`, and the address without that.
    pub(super) fn of(address: &str) -> Result<(Self, String), Error> {
        let (address, registry) = split_option(address, "registry")?;
        match registry {
            None => Ok((Self::Json(Json), address)),
            #[cfg(feature = "avro")]
            Some(registry) => Ok((Self::Avro(Box::new(Avro::new(registry))), address)),
            #[cfg(not(feature = "avro"))]
            Some(_) => Err(super::Address::from("`registry`").lacks_feature("avro")),
        }
    }
}

impl<T: DeserializeOwned> Decoder<T> for Typed {
    fn open(&mut self, rt: &RuntimeContext) -> Result {
        either!(self, own => Decoder::<T>::open(own, rt))
    }

    #[inline]
    fn decode(&mut self, bytes: &[u8], slot: Slot<'_>) -> Result<T, PayloadError> {
        either!(self, own => own.decode(bytes, slot))
    }
}

impl<T: Serialize + DeserializeOwned> Encoder<T> for Typed {
    fn open(&mut self, rt: &RuntimeContext) -> Result {
        either!(self, own => Encoder::<T>::open(own, rt))
    }

    #[inline]
    fn encode(&mut self, item: &T, slot: Slot<'_>, out: &mut Vec<u8>) -> Result<(), PayloadError> {
        either!(self, own => own.encode(item, slot, out))
    }
}
