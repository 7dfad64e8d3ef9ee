#!/usr/bin/env bash
# Prints the path of a development program, installing it first if need be.
#
#   hack/tools.sh kube-apiserver|kube-controller-manager|kubectl [VERSION]
#   hack/tools.sh kubelet|kube-proxy|kube-scheduler [VERSION]
#   hack/tools.sh protoc|helm|golangci-lint|docker-registry|prometheus|bwrap|chromium|argocd|redis-server|qemu-node
#   hack/tools.sh git|sshd|kustomize
#
# Settings:
#   FLOTILLA_TOOLS          where programs are installed (default: .tools in the checkout)
#   FLOTILLA_KUBE_VERSION   the Kubernetes version when none is given
#   FLOTILLA_KUBE_BIN_1_34  a folder with the three Kubernetes programs of that minor version
#   FLOTILLA_KUBE_BUILD     if set, Kubernetes is built from source instead of being fetched
#   FLOTILLA_KUBE_RELEASES  a mirror of the official Kubernetes releases
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
tools=${FLOTILLA_TOOLS:-$root/.tools}
kube_programs=(kube-apiserver kube-controller-manager kubectl)

say() { echo "tools.sh: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

# on_path PROGRAM TEXT ARG... succeeds if PROGRAM is on PATH and prints TEXT when run with ARGs.
on_path() {
	local program=$1 text=$2
	shift 2
	have "$program" && [[ $("$program" "$@" 2>/dev/null) == *"$text"* ]]
}

# from_conda DIR PACKAGE... fails if no conda client is present or none can install the packages.
from_conda() {
	local dir=$1 client
	shift
	for client in micromamba mamba conda; do
		have "$client" || continue
		"$client" create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@" >&2 && return
		say "$client could not install $*"
		rm -rf "$dir"
	done
	return 1
}

from_go() { GOBIN=$1/bin go install "$2" >&2; }

# unpack_debs DIR COMMAND... has apt fetch packages of the system's own distribution, and unpacks them. It needs no root, and changes nothing outside DIR.
unpack_debs() {
	have apt-get && have dpkg-deb || return 1
	local dir=$1 apt=(apt-get -qq -o "Dir::State::Lists=$1/apt/lists" -o "Dir::Cache=$1/apt" -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1)
	shift
	mkdir -p "$dir/apt/lists/partial" "$dir/apt/archives/partial"
	(cd "$dir/apt/archives" && "${apt[@]}" update && "${apt[@]}" "$@" && for deb in ./*.deb; do dpkg-deb -x "$deb" "$dir" || exit; done) >&2 || return 1
	rm -rf "$dir/apt"
}

# from_debian DIR PACKAGE is for a package that needs no others.
from_debian() { unpack_debs "$1" download "$2" && ln -s usr/bin "$1/bin"; }

sha256() {
	if have sha256sum; then sha256sum "$1"; else shasum -a 256 "$1"; fi | cut -d' ' -f1
}

from_release() {
	local dir=$1 version=$2 arch program url want
	# Kubernetes releases its servers for Linux only.
	[[ $(uname -s) == Linux || -n ${FLOTILLA_KUBE_RELEASES:-} ]] || return 1
	case $(uname -m) in
	x86_64) arch=amd64 ;;
	aarch64) arch=arm64 ;;
	*) arch=$(uname -m) ;;
	esac
	mkdir -p "$dir/bin"
	for program in "${kube_programs[@]}"; do
		url=${FLOTILLA_KUBE_RELEASES:-https://dl.k8s.io/release}/v$version/bin/$(uname -s | tr '[:upper:]' '[:lower:]')/$arch/$program
		curl -fsSL --retry 3 -o "$dir/bin/$program" "$url" || die "cannot download $url; FLOTILLA_KUBE_BUILD=1 builds it instead"
		want=$(curl -fsSL --retry 3 "$url.sha256") || die "cannot download $url.sha256"
		[[ $(sha256 "$dir/bin/$program") == "${want%% *}" ]] || die "$url does not match its checksum"
		chmod +x "$dir/bin/$program"
	done
}

# from_source DIR VERSION builds Kubernetes in a scratch module, which takes about a quarter of an hour on two cores.
# Its go.mod has its staging modules in a folder that the module lacks, so each is replaced by the published one.
from_source() {
	say "building Kubernetes $2 from source"
	local minor=${2%.*} module=k8s.io/kubernetes stamps= package
	for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
		stamps+=" -X $package.gitVersion=v$2 -X $package.gitMajor=1 -X $package.gitMinor=${minor#*.}"
	done
	mkdir -p "$1/source"
	(
		cd "$1/source"
		export CGO_ENABLED=0 GOWORK=off GOFLAGS=-mod=mod
		go mod init kubernetes
		go mod edit "-require=$module@v$2"
		sed -n "s|^\s*\(k8s.io/[a-z-]*\) => ./staging/.*|replace \1 => \1 v0.${2#*.}|p" "$(go list -m -f '{{.GoMod}}' "$module@v$2")" >>go.mod
		go build -ldflags "-s -w$stamps" -o ../bin/ "${kube_programs[@]/#/$module/cmd/}"
	) >&2
	rm -rf "$1/source"
}

install_kubernetes() {
	if [[ -n ${FLOTILLA_KUBE_BUILD:-} ]]; then
		from_source "$1" "$version"
	else
		from_conda "$1" "kubernetes-server=$version" "kubernetes-client=$version" || from_release "$1" "$version" ||
			die "there is no package of Kubernetes $version for this system: set FLOTILLA_KUBE_BUILD=1 to build it, or $setting"
	fi
}

install_protoc() {
	from_conda "$1" "libprotobuf=7.$version" || die "put protoc $version, or micromamba to install it, on PATH"
}

install_helm() {
	from_conda "$1" "kubernetes-helm=$version" || from_go "$1" "helm.sh/helm/v4/cmd/helm@v$version"
}

install_golangci-lint() {
	from_conda "$1" "golangci-lint=$version" ||
		from_go "$1" "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
}

install_docker-registry() {
	from_debian "$1" docker-registry && return
	from_go "$1" "github.com/distribution/distribution/v3/cmd/registry@v3.0.0"
	mv "$1/bin/registry" "$1/bin/docker-registry"
}

# packaged DIR PACKAGE takes the distribution's own package, or else that of conda-forge.
packaged() {
	from_debian "$1" "$2" && return
	rm -rf "$1"
	from_conda "$1" "$2" || die "put $name, or micromamba to install it, on PATH"
}

install_prometheus() { packaged "$1" prometheus; }

install_bwrap() { packaged "$1" bubblewrap; }

install_argocd() { from_conda "$1" "argocd-cli=$version" || die "put argocd $version, or micromamba to install it, on PATH"; }

install_redis-server() { from_conda "$1" redis-server || die "put redis-server, or micromamba to install it, on PATH"; }

install_git() { from_conda "$1" git || die "put git, or micromamba to install it, on PATH"; }

install_sshd() { from_conda "$1" openssh || die "install OpenSSH's server, or put micromamba on PATH"; }

install_kustomize() {
	from_conda "$1" "kustomize=$version" || from_go "$1" "sigs.k8s.io/kustomize/kustomize/v5@v$version"
}

# Chromium comes with the libraries that this machine lacks, and a script that points it at them.
install_chromium() {
	unpack_debs "$1" install --yes --download-only --reinstall --no-install-recommends chromium chromium-common fonts-dejavu-core &&
		[[ -x $1/usr/lib/chromium/chromium ]] || die "put chromium or google-chrome on PATH"
	mkdir -p "$1/bin"
	echo '<fontconfig><dir>/usr/share/fonts</dir><dir prefix="relative">usr/share/fonts</dir><cachedir prefix="xdg">fontconfig</cachedir><include ignore_missing="yes">/etc/fonts/conf.d</include></fontconfig>' >"$1/fonts.conf"
	cat >"$1/bin/chromium" <<-'END'
		#!/bin/sh
		root=$(cd "$(dirname "$0")/.." && pwd)
		libraries=$(printf '%s:' "$root"/usr/lib/*-linux-gnu "$root"/usr/lib/*-linux-gnu/pulseaudio "$root"/lib/*-linux-gnu)
		LD_LIBRARY_PATH=${libraries%:} FONTCONFIG_FILE=$root/fonts.conf exec "$root/usr/lib/chromium/chromium" "$@"
	END
	chmod +x "$1/bin/chromium"
}

# The programs that only a real node needs are installed apart, so that no other test waits for them.
install_kubernetes-node() {
	kube_programs=(kubelet kube-proxy kube-scheduler)
	install_kubernetes "$1"
}

# qemu-node is qemu with a machine to boot, which has containerd and all else that a kubelet needs.
install_qemu-node() {
	[[ $(uname -sm) == "Linux x86_64" && -e /etc/debian_version ]] && have apt-get && have dpkg-deb ||
		die "the real node is made of Debian's packages for amd64, so it needs such a system, with apt-get and dpkg-deb"
	local fetch=(install --yes --download-only --no-install-recommends)
	unpack_debs "$1/host" "${fetch[@]}" --reinstall \
		qemu-system-x86 qemu-system-common qemu-system-data seabios kmod e2fsprogs ||
		die "apt-get could not fetch qemu"
	# With an empty list of what is installed, apt fetches every library too.
	unpack_debs "$1/guest" -o Dir::State::status=/dev/null "${fetch[@]}" linux-image-cloud-amd64 containerd runc \
		containernetworking-plugins iptables conntrack iproute2 kmod mount util-linux busybox-static ||
		die "apt-get could not fetch the packages of the real node, which are those of Debian 12"
	"$root/hack/node-image.sh" "$1" >&2
}

# installed PACKAGE prints the path of $name in PACKAGE at $version. An install is made in a folder
# of its own and published by one symlink, so a concurrent or interrupted call never sees half of
# one. The lock, where there is flock, only saves doing the work twice.
installed() {
	mkdir -p "$tools"
	tools=$(cd "$tools" && pwd)
	local link=$tools/$1-$version
	if [[ ! -e $link ]] && have flock; then
		exec 9>"$link.lock"
		flock 9
	fi
	if [[ ! -e $link ]]; then
		say "installing $1 $version into $tools"
		staging=$(mktemp -d "$link.XXXXXX")
		trap 'rm -rf "$staging"' EXIT
		"install_$1" "$staging/env"
		if ln -sn "${staging##*/}/env" "$link" 2>/dev/null; then trap - EXIT; fi
	fi
	[[ -x $link/bin/$name ]] || die "$link holds no $name: remove it and try again"
	echo "$link/bin/$name"
}

name=${1:-}
case $name in
kube-apiserver | kube-controller-manager | kubectl | kubelet | kube-proxy | kube-scheduler)
	version=${2:-${FLOTILLA_KUBE_VERSION:-1.34.3}}
	version=${version#v}
	[[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || die "\"$version\" is not a version such as 1.34.3"
	minor=${version%.*}
	setting=FLOTILLA_KUBE_BIN_${minor/./_}
	if [[ -n ${!setting:-} ]]; then
		[[ -x ${!setting}/$name ]] || die "$setting is ${!setting}, which holds no $name"
		echo "$(cd "${!setting}" && pwd)/$name"
	elif [[ -x $tools/kubernetes-$version/bin/$name && " ${kube_programs[*]} " != *" $name "* ]]; then
		installed kubernetes # The package of conda-forge has a node's programs too.
	elif [[ " ${kube_programs[*]} " != *" $name "* ]]; then
		installed kubernetes-node
	elif on_path kube-apiserver "v$minor." --version &&
		on_path kube-controller-manager "v$minor." --version &&
		on_path kubectl "v$minor." version --client; then
		command -v "$name"
	else
		installed kubernetes
	fi
	;;
protoc)
	version=35.1
	if on_path protoc "libprotoc $version" --version; then command -v protoc; else installed protoc; fi
	;;
helm)
	version=4.2.0
	if on_path helm "v${version%.*}." version --short; then command -v helm; else installed helm; fi
	;;
golangci-lint)
	version=2.12.2
	if on_path golangci-lint "$version" version; then command -v golangci-lint; else installed golangci-lint; fi
	;;
argocd)
	version=3.4.3
	if on_path argocd "v$version" version --client; then command -v argocd; else installed argocd; fi
	;;
kustomize)
	# This release has the version of kustomize's library that go.mod names.
	version=5.8.1
	if on_path kustomize "v$version" version; then command -v kustomize; else installed kustomize; fi
	;;
sshd)
	version=any
	PATH=$PATH:/usr/sbin command -v sshd || installed sshd
	;;
docker-registry | prometheus | bwrap | redis-server | git)
	version=any
	command -v "$name" || installed "$name"
	;;
chromium)
	version=any
	command -v chromium || command -v chromium-browser || command -v google-chrome || installed chromium
	;;
qemu-node)
	# A change to the script makes a new machine.
	version=$(sha256 "$root/hack/node-image.sh" | cut -c1-8)
	installed qemu-node
	;;
*)
	die "usage: hack/tools.sh PROGRAM [VERSION]; the top of that file lists the programs"
	;;
esac
