//! The methods that are the same in every sink with an outbox.

/// The methods of [`Sink`](crate::Sink) that go to the sink's `outbox()`, from its writer's `outbox`.
macro_rules! two_phase_commit {
    () => {
        type Transaction = $crate::connectors::outbox::Staged;

        fn pre_commit(
            &self,
            writer: &mut Self::Writer,
            _: $crate::CheckpointId,
        ) -> $crate::Result<Option<Self::Transaction>> {
            self.outbox().pre_commit(&mut writer.outbox)
        }

        fn sync(&self, staged: &[Self::Transaction]) -> $crate::Result {
            self.outbox().sync(staged)
        }

        fn commit(
            &self,
            staged: Vec<Self::Transaction>,
            checkpoint: $crate::CheckpointId,
        ) -> $crate::Result {
            self.outbox().commit(staged, checkpoint)
        }

        fn abort(&self) -> $crate::Result {
            self.outbox().abort()
        }

        fn close(&self) {
            self.outbox().close();
        }
    };
}

/// The methods of [`SinkFunction`](crate::SinkFunction) that go to the writer's `outbox`.
macro_rules! flushing {
    () => {
        fn flush(&mut self, _: &mut $crate::Context) -> $crate::Result {
            self.outbox.flush()
        }

        fn flush_deadline(&self) -> Option<std::time::Instant> {
            self.outbox.flush_deadline()
        }

        fn finish(&mut self, _: &mut $crate::Context) -> $crate::Result {
            self.outbox.finish()
        }
    };
}

/// The methods that set the `options` of a sink's `target`.
macro_rules! delivery_options {
    () => {
        /// Goes on from a checkpoint or savepoint even if the server's progress does not fit it or is
        /// unknown. Output may then be repeated or missing, so choose this for one run only.
        pub fn force_resume(mut self) -> Self {
            self.target.options.forces_resume = true;
            self
        }

        /// Logs and leaves out each record that the server rejects. By default such a record fails
        /// the job, and its output waits in the state directory.
        pub fn skip_rejected(mut self) -> Self {
            self.target.options.skips_rejected = true;
            self
        }

        /// Fails the job once the server has been failing for this long. By default it is waited for.
        pub fn retry_for(mut self, time: std::time::Duration) -> Self {
            self.target.options.patience = Some(time);
            self
        }
    };
}

pub(crate) use {delivery_options, flushing, two_phase_commit};
