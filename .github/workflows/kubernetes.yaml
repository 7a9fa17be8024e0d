name: Kubernetes versions

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: Kubernetes ${{ matrix.kubernetes }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ["1.34", "1.35", "1.36", "1.37"]
    container:
      image: python:3.12-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # This also fetches the sandbox's own programs, of which etcd and Helm serve every version.
      - run: make generate
      - name: Fetch the latest patch release
        shell: bash
        env:
          MINOR: ${{ matrix.kubernetes }}
        run: |
          mkdir -p build/kubernetes && cd build/kubernetes
          version=$(curl -fsSL --retry 3 "https://dl.k8s.io/release/stable-$MINOR.txt")
          for program in kube-apiserver kube-controller-manager kube-scheduler kubectl; do
            url=https://dl.k8s.io/release/$version/bin/linux/amd64/$program
            curl -fsSL --retry 3 -o "$program" "$url"
            echo "$(curl -fsSL --retry 3 "$url.sha256")  $program" | sha256sum --check
            chmod +x "$program"
          done
          ln -s "$HOME"/.cache/tutti/kubernetes-*/bin/{etcd,helm} .
          ./kube-apiserver --version
          echo "TUTTI_SANDBOX_BIN=$PWD" >> "$GITHUB_ENV"
      - run: make test
