name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
      # For keyless signatures.
      id-token: write
    defaults:
      run:
        shell: bash
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check the tag, and name what is published
        run: |
          version=$(yq .version charts/tutti/Chart.yaml)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the version is $version"
            exit 1
          fi
          home=${REGISTRY:?set the repository variable REGISTRY}/${GITHUB_REPOSITORY_OWNER,,}
          printf '%s\n' "VERSION=$version" "IMAGE=$home/tutti" "CHARTS=$home/charts" >> "$GITHUB_ENV"
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v3
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Build the wheel and the chart
        run: |
          python -m pip install --require-hashes --no-deps -r requirements/build.txt
          python -m hatchling build
          yq --inplace '.image.repository = strenv(IMAGE)' charts/tutti/values.yaml
          helm package charts/tutti --destination dist

      # Helm and cosign use Docker's login too.
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
          push: true
          sbom: true
          provenance: mode=max
      - name: Sign the image, and copy its SBOMs
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          cosign sign --yes --recursive "$IMAGE@$DIGEST"
          for arch in amd64 arm64; do
            docker buildx imagetools inspect "$IMAGE@$DIGEST" \
              --format "{{ json (index .SBOM \"linux/$arch\").SPDX }}" > "dist/tutti-image-$arch.spdx.json"
          done
      - name: Push and sign the chart
        run: |
          helm push "dist/tutti-$VERSION.tgz" "oci://$CHARTS" 2>&1 | tee "$RUNNER_TEMP/pushed"
          cosign sign --yes "$CHARTS/tutti@$(awk '$1 == "Digest:" { print $2 }' "$RUNNER_TEMP/pushed")"
      - name: Sign the files, and publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          for file in dist/*; do
            cosign sign-blob --yes --bundle "$file.bundle" "$file"
          done
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
