//! The `ipc.*` keys, as an RPC endpoint.

use verbline_rpc::{Endpoint, EndpointBuilder, Limits, Sealing, Secret};

use crate::{Config, Error, keys, secret};

/// The endpoint that a config folder or file describes.
///
/// # Errors
/// As [`Config::load`] and [`Config::endpoint`].
pub fn endpoint(path: impl AsRef<std::path::Path>) -> Result<Endpoint, Error> {
    Config::load(path)?.endpoint()
}

impl Config {
    /// An endpoint with these settings, and with the secret unless `ipc.auth` is `none`.
    ///
    /// # Errors
    /// If a value is bad, or the secret cannot be read.
    pub fn endpoint(&self) -> Result<Endpoint, Error> {
        let mut builder = self.endpoint_builder()?;
        if let Some(secret) = self.secret()? {
            builder = builder.secret(secret);
        }
        Ok(builder.build()?)
    }

    /// The secret in `ipc.secret.file`, or `None` if `ipc.auth` is `none`.
    ///
    /// # Errors
    /// If a value is bad, or the secret cannot be read.
    pub fn secret(&self) -> Result<Option<Secret>, Error> {
        self.get(&keys::AUTHENTICATE)?
            .then(|| secret::read(&self.get(&keys::SECRET_FILE)?))
            .transpose()
    }

    /// A builder with every `ipc.*` setting but the secret.
    ///
    /// # Errors
    /// If a value is bad.
    pub fn endpoint_builder(&self) -> Result<EndpointBuilder, Error> {
        self.check_connection_security()?;
        // These act only through the `ipc.*` keys, where a bad value would go unnoticed.
        self.get(&keys::HADOOP_INFINIBAND)?;
        self.get(&keys::HADOOP_ROCE)?;
        let mut builder = Endpoint::builder()
            .limits(self.limits()?)
            .device(self.get(&keys::RDMA_DEVICE)?)
            .rails(self.get(&keys::RDMA_RAILS)?)
            .service_level(self.get(&keys::RDMA_SERVICE_LEVEL)?)
            .traffic_class(self.get(&keys::RDMA_TRAFFIC_CLASS)?)
            .ack_timeout(self.get(&keys::RDMA_TIMEOUT)?)
            .memory(self.get(&keys::RDMA_MEMORY)?);
        if !self.get(&keys::AUTHENTICATE)? {
            builder = builder.allow_anyone();
        }
        if let Some(sealing) = self.sealing()? {
            builder = builder.sealing(sealing);
        }
        if let Some(transport) = self.get(&keys::TRANSPORT)? {
            builder = builder.transport(transport);
        }
        if let Some(layer) = self.get(&keys::RDMA_LINK_LAYER)? {
            builder = builder.link_layer(layer);
        }
        if let Some(index) = self.get(&keys::RDMA_GID_INDEX)? {
            builder = builder.gid_index(index);
        }
        if let Some(key) = self.get(&keys::RDMA_PARTITION_KEY)? {
            builder = builder.partition_key(key);
        }
        if let Some(mtu) = self.get(&keys::RDMA_MTU)? {
            builder = builder.mtu(mtu);
        }
        if let Some(time) = self.get(&keys::RDMA_SPIN)? {
            builder = builder.spin(time);
        }
        Ok(builder)
    }

    /// What `ipc.seal` and Hadoop's keys for encryption ask for together, if any does.
    ///
    /// # Errors
    /// If a value is bad, or asks for sealing while `ipc.auth` is `none`.
    pub fn sealing(&self) -> Result<Option<Sealing>, Error> {
        self.check_secret_for_sealing()?;
        Ok(self.asked_sealing()?.map(|(level, _)| level))
    }

    /// `None` if sealing is left to the default, or is turned off.
    ///
    /// # Errors
    /// If a value is bad.
    #[doc(hidden)]
    pub fn key_that_asks_for_sealing(&self) -> Result<Option<&'static str>, Error> {
        let asked = self.asked_sealing()?.filter(|(level, _)| *level > Sealing::None);
        Ok(asked.map(|(_, key)| key))
    }

    /// The level of sealing that the settings ask for, with the key that does.
    fn asked_sealing(&self) -> Result<Option<(Sealing, &'static str)>, Error> {
        let mut asked = self.get(&keys::SEAL)?.map(|level| (level, keys::SEAL.name()));
        for key in
            [&keys::RPC_PROTECTION, &keys::DATA_TRANSFER_PROTECTION, &keys::ENCRYPT_DATA_TRANSFER]
        {
            if self.get(key)? {
                asked = Some((Sealing::All, key.name()));
            }
        }
        Ok(asked)
    }

    /// Refuses sealing without a secret. A malformed value passes, since its key reports it.
    pub(crate) fn check_secret_for_sealing(&self) -> Result<(), Error> {
        match (self.asked_sealing(), self.get(&keys::AUTHENTICATE)) {
            (Ok(Some((level, key))), Ok(false)) if level > Sealing::None => {
                let cause =
                    "sealing needs a secret, but ipc.auth is none\n  try: set ipc.auth=secret";
                Err(self.bad_value(key, cause))
            }
            _ => Ok(()),
        }
    }

    /// Writes a random secret to `ipc.secret.file`, unless there is one or `ipc.auth` is `none`.
    ///
    /// # Errors
    /// If a value is bad, or the file cannot be made.
    pub fn create_secret_if_absent(&self) -> Result<(), Error> {
        if self.get(&keys::AUTHENTICATE)? {
            secret::create_if_absent(&self.get(&keys::SECRET_FILE)?, None)
        } else {
            Ok(())
        }
    }

    /// As [`Self::create_secret_if_absent`], but with the contents of another host's file.
    ///
    /// # Errors
    /// If a value is bad, or the file cannot be made.
    #[doc(hidden)]
    pub fn copy_secret_if_absent(&self, contents: &[u8]) -> Result<(), Error> {
        secret::create_if_absent(&self.get(&keys::SECRET_FILE)?, Some(contents))
    }

    fn limits(&self) -> Result<Limits, Error> {
        let mut limits = Limits::default();
        limits.handshake_size = self.get(&keys::HANDSHAKE_SIZE)?;
        limits.handshake_time = self.get(&keys::HANDSHAKE_TIME)?;
        limits.pending_handshakes = self.get(&keys::PENDING_HANDSHAKES)?;
        limits.connections = self.get(&keys::CONNECTIONS)?;
        limits.message_size = self.get(&keys::MESSAGE_SIZE)?;
        limits.nesting = self.get(&keys::NESTING)?;
        limits.calls_in_flight = self.get(&keys::CALLS_IN_FLIGHT)?;
        limits.streams = self.get(&keys::STREAMS)?;
        limits.buffered_bytes = self.get(&keys::BUFFERED_BYTES)?;
        limits.peer_silence = self.get(&keys::PEER_SILENCE)?;
        Ok(limits)
    }
}

#[test]
fn the_default_limits_are_the_librarys() {
    assert_eq!(Config::new().limits().unwrap(), Limits::default());
}
