# A real proxy, for the tests of the proxy variables.
packages+=(tinyproxy-bin)
