# Any image with glibc, a shell, Python 3.11 or later and pip. The CEL library has no wheel for musl.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY requirements/build.txt requirements/runtime.txt ./
RUN python -m venv --without-pip /opt/tutti \
 && python -m pip install --require-hashes --no-deps -r build.txt \
 && python -m pip --python /opt/tutti/bin/python install --require-hashes --no-deps --only-binary :all: -r runtime.txt
COPY pyproject.toml README.md LICENSE ./
COPY operator operator
RUN python -m pip wheel --no-deps --no-build-isolation --wheel-dir dist . \
 && python -m pip --python /opt/tutti/bin/python install --no-deps dist/*.whl

FROM ${BASE}
COPY --from=build /opt/tutti /opt/tutti
ENV PATH=/opt/tutti/bin:$PATH PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
EXPOSE 8080 9443
ENTRYPOINT ["/opt/tutti/bin/tutti"]
CMD ["run"]
