# From the repository's root: docker build -f deploy/Dockerfile -t drover:0.1.0 .
FROM rust:1.95 AS build
WORKDIR /build
COPY . .
# `cargo rustc` links only the binary statically; proc macros cannot be built that way.
RUN cargo rustc --release --locked --bin drover -- -C target-feature=+crt-static

FROM scratch
COPY --from=build /build/target/release/drover /drover
USER 65532:65532
ENTRYPOINT ["/drover"]
