# Zydis, the x86 decoder, has no pkg-config file.
LIBS += -lZydis
