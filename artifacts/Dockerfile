# From the top of the checkout:
#   docker build -f artifacts/Dockerfile --build-arg VERSION=v0.1.0 -t flotilla-apiserver:v0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=unknown
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build \
      -ldflags "-s -w -X github.com/flotilla-dev/flotilla/pkg/version.version=$VERSION" \
      -o /out/flotilla-apiserver ./cmd/flotilla-apiserver

FROM scratch
# For members whose certificates come from a public authority.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/flotilla-apiserver /
USER 65532:65532
ENTRYPOINT ["/flotilla-apiserver"]
