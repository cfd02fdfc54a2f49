FROM python:3.11-slim AS build
COPY . /src
RUN python3 -m venv /opt/gpuwaste && /opt/gpuwaste/bin/pip install --no-cache-dir -c /src/constraints.txt "/src[waits,google,azure,amazon]"

FROM python:3.11-slim
COPY --from=build /opt/gpuwaste /opt/gpuwaste
ENV PATH=/opt/gpuwaste/bin:$PATH
# Slack's SDK asks for the home folder as it is imported, and a user who is not in /etc/passwd has none.
ENV HOME=/
USER 65532:65532
ENTRYPOINT ["gpuwaste"]
