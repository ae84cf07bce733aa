FROM python:3.11-slim

WORKDIR /src
COPY constraints.txt .
# PyPI's torch brings gigabytes of CUDA libraries. Its dependencies come with the next install.
RUN python -m pip install --no-cache-dir --constraint constraints.txt --no-deps \
    --index-url https://download.pytorch.org/whl/cpu torch
COPY . .
RUN python -m pip install --no-cache-dir --constraint constraints.txt '.[postgres]'
# The compiled loops land inside the install, which only root can change.
RUN python scripts/warm_up.py

RUN install --directory --owner 10001 --group 10001 /data
USER 10001:10001
ENV HOME=/data
WORKDIR /data
VOLUME /data

EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request as http; http.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["recsys"]
CMD ["serve", "run", "--host", "0.0.0.0", "--port", "8000"]
