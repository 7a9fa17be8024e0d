# The test driver and the test job, on top of the operator's image.
ARG OPERATOR
FROM ${OPERATOR}
USER 0
COPY requirements/e2e.txt /e2e/
RUN /usr/local/bin/python -m pip --python /opt/tutti/bin/python install --no-cache-dir --no-deps -r /e2e/e2e.txt
COPY e2e/image /e2e
WORKDIR /e2e
ENTRYPOINT ["/opt/tutti/bin/python", "-u"]
