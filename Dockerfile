# The image takes the arguments of vllm/vllm-openai: see docs/install.md.

FROM golang:1.26-bookworm AS go

# The builder and the image share an Ubuntu release, and so a C library.
FROM nvidia/cuda:12.8.1-devel-ubuntu22.04 AS build
COPY --from=go /usr/local/go /usr/local/go
ENV PATH=/usr/local/go/bin:$PATH
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=0.0.0-dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X troupe/cmd/internal/version.release=$VERSION" -o bin/troupe ./cmd/troupe \
    && TROUPE_CUDA_BLACKWELL=1 cmd/troupe-cuda/build.sh \
    && cmd/release/notices.sh /notices

# The runtime image has cuBLAS 12 and NCCL.
FROM nvidia/cuda:12.8.1-runtime-ubuntu22.04
COPY --from=build /src/bin/troupe /src/bin/troupe-cuda /usr/local/bin/
# Helm charts for vLLM replace the entry point with the command "vllm serve".
RUN ln -s troupe /usr/local/bin/vllm
COPY --from=build /notices /usr/share/doc/troupe/notices
# Incident files go to /var/lib/troupe/incidents. Mount a volume at /var/lib/troupe to keep them.
ENV XDG_STATE_HOME=/var/lib
EXPOSE 8000
ENTRYPOINT ["troupe", "serve"]
