// Ordinary Java work: building, sorting, grouping and searching small objects.
import java.util.Comparator;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

public class Orders {
    record Order(int id, String item) {}

    static long oneRound(int size) {
        List<Order> orders = IntStream.range(0, size)
                                 .mapToObj(n -> new Order(n, "item-" + n * 31 % 5003))
                                 .sorted(Comparator.comparing(Order::item))
                                 .toList();
        return orders.stream().collect(Collectors.groupingBy(Order::item)).size() +
            Pattern.compile("item-\\d*7\\b").matcher(orders.toString()).results().count();
    }

    public static void main(String[] arguments) {
        for (int round = 0; round < 40; round++)
            oneRound(50000);
    }
}
