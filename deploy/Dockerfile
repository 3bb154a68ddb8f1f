# Build from the project's root: docker build -f deploy/Dockerfile -t hurtig-job .
# For a job of your own, change the `cargo build` line and the path that is copied.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --example keyed_sum

FROM debian:bookworm-slim
COPY --from=build /source/target/release/examples/keyed_sum /usr/local/bin/job
USER 65532:65532
ENTRYPOINT ["job"]
