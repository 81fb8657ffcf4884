# The image to COPY --from. It holds /tend and nothing else.
#
#   scripts/release && docker build -t tend .
#
# BuildKit sets TARGETARCH. With the old builder, pass it as a --build-arg.
FROM scratch
ARG TARGETARCH
COPY dist/tend-linux-${TARGETARCH:-amd64} /tend
ENTRYPOINT ["/tend"]
